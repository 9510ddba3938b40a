"""Bodies, electrodes and the grids on them, as plain frozen values.

- An `instrument` is a `body`, its electrodes and their protocol; `builtin` has those with names.
- `cells` gives any instrument a `mesh`, by `meshing` its `polygon`; `repair` checks a user's own.
- Images lie on `grids` or `voxels`, or on a body's `canvas`. `raster` links them to a mesh, and
  `transport` carries them between a body and the disk, by a `disk_map`.
- `fourier` and `harmonics` are the bases of NtD matrices, on the circle and on the sphere.
"""
