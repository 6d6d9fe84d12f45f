"""Families score models."""
