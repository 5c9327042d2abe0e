"""The first formulas, until story/, render/ and the claims have moved to the typed tree."""
