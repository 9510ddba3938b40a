"""Trained networks as a method: their files, their images and their error bars.

Every kind of `model` has a file or a folder of its own, and `shipped` loads them. The rest here is
the `polar` operator's: the `decoder` draws its output, `model_selection` checks it, `novelty` flags
strange frames, and `marginals` and a `flow` make its `uncertainty`. `refinement` gives doubtful
frames a second opinion.
"""
