"""Measurements and images, and the files that hold them."""
