"""One reader for each kind of file; `calderon.data.read` chooses among them.

- Opening: `open_file` holds a file's `variables`, from one of the `containers`, or the `table` of
  numbers in its `text`. `foreign` says what a file is that holds neither.
- Formats that name themselves: `monitors`, `sentec`, `sciospec`, `tanks`, `eidors`, `eit_hdf5`,
  and `matrices` and `images`.
- Plain numbers: `named` finds the array, and `tabulated` reads its `columns` and `quadruples` of
  electrodes. `layouts`, `margins` and `parts` find the frames in it, by their `similarity`.
  `plain` puts them on an instrument, which `guess` may have to supply.
- Instruments: a `description` in TOML has `values` and `shapes`; `models` and `meshes` give bodies.
"""
