"""The operator for any body: linear estimates on a lattice, and a network on that lattice."""
