"""Source that exported objectives carry: `objective.py`, then one library's file. It may import only NumPy."""
