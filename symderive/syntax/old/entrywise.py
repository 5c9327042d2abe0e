"""Reading an expression as it stands, with letters for its indices: Σᵢ Wₖᵢ xᵢ."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count

from symderive.algebra.brackets import Delta
from symderive.algebra.leaves import Entry, Leaf, free
from symderive.algebra.operators import ArgMax, Inverse, LogDet, LogSumExp, Max, Softmax, SumOfOthers
from symderive.algebra.subscripts import Index, Subscript
from symderive.algebra.sums import Operator, Sum
from symderive.syntax.old.formula import Formula
from symderive.syntax.old.matrix import matrix_form
from symderive.syntax.old.reading import Reading

ALPHABET = "ijlmprsuvk"  # each has a subscript form in Unicode


class Letters:
    """Gives each size its own letters, the same ones throughout a derivation."""

    def __init__(self, sizes: Iterable[str], taken: Collection[str]) -> None:
        self._taken = set(taken)
        self._own: dict[str, list[str]] = {}
        sizes = list(sizes)
        for size in sizes:
            if (initial := size[0].lower()) in ALPHABET + "hnt" and initial not in self._taken:
                self._own[size] = [initial]
                self._taken.add(initial)
        for size in sizes:
            self.next(size, ())

    def claim(self, wishes: Iterable[str]) -> list[str]:
        """Those of the names that are no index's letter. The first of them will never become one."""
        left = [name for name in wishes if not any(name in own for own in self._own.values())]
        self._taken.update(left[:1])
        return left

    def next(self, size: str, in_use: Collection[str]) -> str:
        """The size's first letter that is not in use."""
        own = self._own.setdefault(size, [])
        if all(letter in in_use for letter in own):
            spare = chain(ALPHABET, (letter + "′" * n for n in count(1) for letter in ALPHABET))
            own.append(next(letter for letter in spare if letter not in self._taken and letter not in in_use))
            self._taken.add(own[-1])
        return next(letter for letter in own if letter not in in_use)


class EntryReading(Reading):
    """Reads index notation. Besides the language's own operations, its formulas use these:

    op        value                               args
    "entry"   (Quantity, subscripts)
    "delta"   subscripts
    "at"      subscripts                          an array
    "over"    (function, what is written below)   the body
    """

    def __init__(self, letters: Letters, named: Mapping[Index, str] | None = None) -> None:
        self.letters, self.named = letters, dict(named or {})

    def with_indices(self, *subscripts: Subscript) -> EntryReading:
        """A reading that also has letters for these indices."""
        named = dict(self.named)
        for index in subscripts:
            if isinstance(index, Index) and index not in named:
                named[index] = self.letters.next(index.size, named.values())
        return EntryReading(self.letters, named)

    def subscripts(self, at: Iterable[Subscript]) -> tuple[str, ...]:
        return tuple(self.named[index] if isinstance(index, Index) else str(index + 1) for index in at)

    def leaf(self, leaf: Leaf) -> Formula:
        if isinstance(leaf, Entry):
            at = [index for index, size in zip(leaf.at, leaf.quantity.shape, strict=True) if size != "1"]
            return Formula("entry", value=(leaf.quantity, self.subscripts(at)))
        if isinstance(leaf, Delta):
            return Formula("delta", value=tuple(sorted(self.subscripts(leaf.at))))
        assert isinstance(leaf, Operator)
        body, bound = leaf.opened(self.named)
        if isinstance(leaf, Sum | Max | SumOfOthers):
            inner = self.with_indices(*bound)
            below = ",".join(inner.subscripts(bound)) + "".join(f"≠{i}" for i in self.subscripts(leaf.at))
            return Formula("over", (inner.read(body),), value=("max" if isinstance(leaf, Max) else "sum", below))
        others = tuple(sorted(free(body) - set(bound)))
        if isinstance(leaf, LogSumExp) or len(others + bound) > 2:
            return self.read(leaf.meaning())
        function = {Softmax: "softmax", ArgMax: "argmax", Inverse: "inv", LogDet: "logdet"}[type(leaf)]
        array = Formula(function, (matrix_form(body, others + bound),))
        return Formula("at", (array,), value=self.subscripts(others + leaf.at)) if leaf.at else array
