"""Judging and weighting models by how well they predict."""
