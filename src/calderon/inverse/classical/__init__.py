"""Gauss-Newton, total variation and GREIT, for any body in two or three dimensions.

A `problem` is the physics of one measurement: of `electrodes`, or of the `disk`'s matrices. Its
unknowns lie on a `lattice`, which the `painter` turns into pixels, and its data is reduced to
independent `pairs` and by `whitening`. The `solvers` fit it under the `priors` or total
`variation`, with the weights that the `evidence` gives.
"""
