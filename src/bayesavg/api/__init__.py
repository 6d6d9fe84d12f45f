"""The entry points and the results that users hold."""
