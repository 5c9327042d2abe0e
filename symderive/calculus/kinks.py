"""Which subgradient is taken where a model is not differentiable. The derivation and the code share these rules."""

from __future__ import annotations

from symderive.algebra.functions import Abs
from symderive.algebra.trees import holds
from symderive.calculus.recognise import recognise
from symderive.syntax.model import Model
from symderive.syntax.tree import Along, Call, Over

_TIE = "Where the arguments of {} tie, the subgradient is the slope of the first, or 0 if either is a number."
RULES = {
    "abs": "At 0, the subgradient taken for abs is 0.",
    "sign": "The slope of sign is taken as 0 everywhere, at its jump too.",
    "relu": "At 0, the subgradient taken for relu is 0.",
    "maximum": _TIE.format("maximum"),
    "minimum": _TIE.format("minimum"),
    "where": "At a kink between two cases, the subgradient is the slope of the case whose condition holds there.",
    "max": "Entries that tie for the max share its subgradient equally.",
    "norm": "At the zero vector, the subgradient taken for norm is 0.",
}


def kinks(model: Model) -> list[str]:
    """A sentence for each kinked function that the model uses."""
    parts = (part for definition in model.definitions.values() for part in definition.formula.walk())
    used = {part.function for part in parts if isinstance(part, Call | Along | Over)}
    used |= {"abs" for expr in model.graph.values() if holds(recognise(expr), Abs)}  # as in sqrt(u**2)
    return [rule for op, rule in RULES.items() if op in used]
