"""The labelled results: what a model explains, and where it fails."""
