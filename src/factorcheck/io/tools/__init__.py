"""One module for each tool whose models can be read."""
