"""Errors, notes, ids and options: what every other package uses."""
