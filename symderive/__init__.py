"""Write a loss once: derive its gradients step by step, train with them, and verify them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symderive.checking.backward.check import check_backward as check_backward
    from symderive.checking.blackbox import assert_gradient as assert_gradient
    from symderive.checking.blackbox import check_gradient as check_gradient
    from symderive.checking.notes.proofreading import verify_notes as verify_notes
    from symderive.checking.verification import verify as verify
    from symderive.codegen.export import export as export
    from symderive.codegen.kernel import compile as compile
    from symderive.derivation import derive as derive
    from symderive.errors import SymderiveError as SymderiveError
    from symderive.syntax.loading import load as load
    from symderive.syntax.loading import parse as parse
    from symderive.training.fit import Fit as Fit
    from symderive.training.fit import load_fit as load_fit
    from symderive.training.fitting import train as train

# SymPy and NumPy take far longer to import than most commands take to run, so each name loads on first use.
_HOMES = {
    "Fit": "training.fit",
    "SymderiveError": "errors",
    "assert_gradient": "checking.blackbox",
    "check_backward": "checking.backward.check",
    "check_gradient": "checking.blackbox",
    "compile": "codegen.kernel",
    "derive": "derivation",
    "export": "codegen.export",
    "load": "syntax.loading",
    "load_fit": "training.fit",
    "parse": "syntax.loading",
    "train": "training.fitting",
    "verify": "checking.verification",
    "verify_notes": "checking.notes.proofreading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return import_module("symderive.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'symderive' has no attribute {name!r}")
    return getattr(import_module(f"symderive.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
