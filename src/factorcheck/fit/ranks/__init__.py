"""Choosing the rank by the error on hidden entries."""
