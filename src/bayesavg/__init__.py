"""Bayesian model averaging and model comparison."""
