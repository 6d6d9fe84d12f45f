"""`ba.fit`, and all that a fit can be asked."""
