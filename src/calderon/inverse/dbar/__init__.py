"""The regularized D-bar method, which images without iterating on the conductivity.

`scattering` turns the data into the scattering transform t(k), and finds how far out to trust it.
`equation` solves the D-bar equation with that t, and `reconstructor` does both for each frame.
"""
