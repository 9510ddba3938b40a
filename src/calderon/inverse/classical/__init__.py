"""Gauss-Newton, total variation and GREIT, for any body in two or three dimensions."""
