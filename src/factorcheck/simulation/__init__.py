"""Made-up studies with a known truth, and faults planted in them."""
