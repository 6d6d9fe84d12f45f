"""Samplers that move between models of different dimension."""
