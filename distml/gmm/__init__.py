"""Gaussian mixtures and hidden Markov models, by maximum likelihood and by large margins."""
