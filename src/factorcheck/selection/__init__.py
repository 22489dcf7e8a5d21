"""Assessing a fit by refitting it, and beside other fits."""
