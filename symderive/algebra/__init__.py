"""Index notation at symbolic sizes: expressions, programs, their normal form and their values."""
