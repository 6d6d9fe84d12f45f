"""The figures of an averaged regression."""
