"""Judging gradients: finite differences, claims and diagnosis."""
