"""Priors: ways to draw random bodies, for simulation and training.

`catalogue` lists them by name. Each is a function from a NumPy generator to an image whose
background is 1. `admissible` has the sets of conductivities on which the EIT paper's theory holds.
"""
