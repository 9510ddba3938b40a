"""Meshes, grids, electrodes, protocols and instruments, as plain frozen values."""
