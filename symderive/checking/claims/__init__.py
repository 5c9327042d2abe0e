"""Judging a formula that was derived by hand."""
