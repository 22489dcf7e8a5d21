"""What each factor is: its markers, the gene sets that it moves, and readable names for features."""
