"""Reading mathematics as people write it: LaTeX or Unicode, in .tex, .md and .ipynb. Nothing is ever run."""

SUFFIXES = (".tex", ".md", ".markdown", ".ipynb")
