"""Entry points and results for models of changing dimension."""
