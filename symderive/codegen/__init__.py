"""From a model to stable, vectorised NumPy."""
