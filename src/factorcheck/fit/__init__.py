"""The fitters, and what they share: inputs, hold-out masks, starts and stopping."""
