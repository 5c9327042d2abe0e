"""The errors that symderive raises. Each message names the cause and is fit to show as it is."""


class SymderiveError(Exception):
    """Bad usage, model or data."""

    exit_status = 2


class ModelError(SymderiveError):
    """A model cannot be read, or cannot do what is asked of it."""


class DataError(SymderiveError):
    """A table, an array or a saved fit cannot be used."""


class DerivationError(SymderiveError):
    """A step of a derivation failed its check."""

    exit_status = 1


class DivergenceError(SymderiveError):
    """Training moved away from the optimum."""

    exit_status = 1
