"""Where the fit fails."""
