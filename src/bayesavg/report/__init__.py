"""Results out: text and HTML."""
