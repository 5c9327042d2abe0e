"""Proof-reading a derivation as its author wrote it: what the names mean, and whether each `=` holds."""
