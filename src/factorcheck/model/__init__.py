"""The labelled inputs: data and models."""
