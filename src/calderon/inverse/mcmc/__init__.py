"""The reference sampler: Markov chains on the true likelihood, to hold learned posteriors to."""
