"""How the fitted variation divides among views and factors."""
