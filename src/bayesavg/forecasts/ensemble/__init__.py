"""Calibrates an ensemble of forecasts by model averaging (Raftery et al. 2005)."""
