"""Normal mixtures with an unknown number of components."""
