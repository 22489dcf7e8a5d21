"""Matrices as row blocks, wherever they are stored."""
