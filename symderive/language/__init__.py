"""The model language: parsing, shapes, index notation and the table of functions."""
