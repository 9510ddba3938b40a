"""Training the lattice operator, for one instrument or for all usual cylinders."""
