"""Printing a derivation."""
