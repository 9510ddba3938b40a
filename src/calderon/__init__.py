"""Electrical impedance tomography with neural operators."""
