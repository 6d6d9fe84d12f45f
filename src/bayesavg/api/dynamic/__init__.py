"""`ba.dynamic` and its result."""
