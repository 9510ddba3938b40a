"""The EIT paper's extension: a stable map from any data to an image, built from sample pairs.

`samples` finds the simulated bodies whose data lies nearest a frame's, and `modulus` bounds how
fast their images change with their data. `lindenstrauss` mixes them within that bound, and
`reconstructor` does all three for each frame.
"""
