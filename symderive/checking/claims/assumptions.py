"""What a model would have to say of its quantities for a claim about it to hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from symderive.algebra.leaves import Entry
from symderive.algebra.quantities import Quantity
from symderive.algebra.sampling import is_continuous
from symderive.calculus.judge import Counterexample
from symderive.syntax.model import Model


class Assumption(NamedTuple):
    lines: tuple[str, ...]  # as the model would have them
    source: str  # the model's text with them


def assumptions(model: Model, found: Counterexample) -> Iterator[Assumption]:
    """The usual unstated facts that this counterexample could break, the weaker before the stronger."""
    declared = [quantity for quantity in (*model.params, *model.inputs, *model.targets) if is_continuous(quantity)]
    square = [q.name for q in declared if len(q.shape) > 1 and q.shape[-1] == q.shape[-2] and not _is_symmetric(q)]
    together = [square] * (len(square) > 1)
    for word in ("symmetric", "positive_definite"):
        for names in (*([name] for name in square), *together):
            yield _asserting(model, *(f"{word}({name})" for name in names))
    for quantity in declared:
        entries = [found.point.value(Entry(quantity), at) for at in found.point.indices(Entry(quantity))]
        if min(entries) < 0:
            yield _asserting(model, f"{quantity.name} >= 0")
        if min(entries) <= 0:
            yield _asserting(model, f"{quantity.name} > 0")
    for target in (target for target in model.targets if target.domain and is_continuous(target)):
        for narrower in ("Probs", "OneHot") if target.shape else ():
            declaration = rf"^(\s*{re.escape(target.name)}\s*:\s*)(Real|Probs)\b"
            if (source := re.sub(declaration, rf"\g<1>{narrower}", model.source, flags=re.M)) != model.source:
                shape = f"[{', '.join(target.shape)}]" if target.shape else ""
                yield Assumption((f"{target.name}: {narrower}{shape}",), source)


def _is_symmetric(quantity: Quantity) -> bool:
    return bool(quantity.domain and quantity.domain.symmetric)


def _asserting(model: Model, *facts: str) -> Assumption:
    lines = tuple(f"assert {fact}" for fact in facts)
    return Assumption(lines, "\n".join([model.source.rstrip(), *lines, ""]))
