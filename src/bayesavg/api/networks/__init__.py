"""`ba.network`, and its result."""
