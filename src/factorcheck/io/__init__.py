"""Turns files and the objects of other libraries into data and models."""
