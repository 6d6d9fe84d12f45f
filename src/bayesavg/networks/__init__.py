"""Bayesian networks: edge probabilities averaged over directed acyclic graphs."""
