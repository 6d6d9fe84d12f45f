"""`ba.ensemble` and its results."""
