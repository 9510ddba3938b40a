"""From conductivity γ to boundary data, by solving ∇·(γ ∇u) = 0.

Every model is Bᵀ K(γ)⁻¹ B, for a stiffness matrix K and ports B through which current enters.

- Models: `disk` and `ball` give Neumann-to-Dirichlet matrices, and `domains` treats the two alike.
  `electrodes` puts a ring on the disk, and `ring` and `transfers` give its values. `body` has
  electrodes on any mesh, which `images` feeds from pixels. `chest` and `extruded` are tall bodies.
- The solver: `schur` is its front. It sees a mesh as a `network` of resistors, which `dissection`
  orders and `plan` lays out. `elimination` then solves several bodies at once, in the `lanes` of a
  register; `panels` solves one, with the `products` of `blas`.
- Derivatives: `derivatives` for NumPy; `differentiable` for PyTorch, built from `adjoints`.
- `noise` is added afterwards.
"""
