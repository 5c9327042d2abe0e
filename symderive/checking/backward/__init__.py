"""Checking a backward pass that a person wrote for PyTorch or JAX."""
