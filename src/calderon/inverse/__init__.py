"""From boundary data to conductivity.

`pipeline` is the one way from data to images. It has the instrument fitted by `calibration`, and
then asks one of the `methods` for a `reconstructor`; with none named, `policy` chooses. Each family
of methods has a folder, and `linear` holds the estimates that several of them start from.
"""
