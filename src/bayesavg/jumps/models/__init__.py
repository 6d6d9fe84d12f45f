"""Reversible jump and product-space sampling over the user's own models."""
