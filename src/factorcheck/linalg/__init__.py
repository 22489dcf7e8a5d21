"""The numerics that fitters, findings and readers share: one SVD, and one solver."""
