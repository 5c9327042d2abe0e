"""Formulas as people write them: reading them into index notation, and back."""
