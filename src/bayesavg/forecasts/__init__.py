"""Forecasts that average over models: calibrated ensembles, and dynamic model averaging."""
