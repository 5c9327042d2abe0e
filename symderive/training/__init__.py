"""Fitting a model to data, and using the fit."""
