"""Training and scoring.

Each of the `architectures` has a recipe, in a folder or a file that ends in `training`. A recipe
asks `bodies` for its examples, and spends its `budget` in the one `loop`. `scores` and `metrics`
compare images with the truth.
"""
