"""Errors, notes, ids, losses and options: what every other package uses."""
