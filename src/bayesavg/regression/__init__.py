"""Regression: formula -> design -> model space -> family -> search -> posterior."""
