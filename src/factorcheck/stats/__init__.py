"""Statistics as sums over row blocks. Arrays in, arrays out."""
