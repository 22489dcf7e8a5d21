"""Names the few things that are wrong with a fit, and stays quiet when nothing is."""
