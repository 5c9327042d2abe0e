"""Differentiation, simplification, matrix form, identities, and the checks on each step."""
