"""The first sweep, until story/ and the claims have moved to `vjp`."""
