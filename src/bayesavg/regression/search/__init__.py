"""Searches decide which models to score."""
