"""The fitters, and what they share: inputs, hold-out masks, starts, stopping and the order of factors."""
