"""The whole check: variance, residuals and findings together, printed and saved."""
