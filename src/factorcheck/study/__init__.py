"""Pairs a model with its data, once."""
