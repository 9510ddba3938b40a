"""Distributions of conductivities, and fixed phantoms."""
