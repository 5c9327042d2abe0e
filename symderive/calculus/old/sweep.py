"""The reverse sweep: from the loss back to the parameters, one definition at a time.

Each gradient is written in the names that the model has and in the gradients found just before it, so the work
grows linearly with depth. An earlier gradient is written in only where something then cancels.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S

from symderive.algebra.brackets import Delta
from symderive.algebra.graph import Graph, downstream, upstream
from symderive.algebra.leaves import Entry, Leaf, free
from symderive.algebra.memory import memoised
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, Index, axes
from symderive.algebra.trees import entry_of, length, mentions, parts, substitute
from symderive.calculus.old.chain import outside_axes, pull_back, push_forward
from symderive.calculus.old.simplify import Simplified, Simplifier
from symderive.errors import ModelError

MAX_WRITTEN_IN = 150  # the length of the longest gradient that is tried inside another
MAX_SPAN = 6  # how many gradients are tried at once, through one another
MIN_GAIN = 0.15
MAX_LENGTH = 20_000


@dataclass(frozen=True)
class Gradient:
    """How the gradient with respect to one quantity was found."""

    quantity: Quantity
    users: tuple[Quantity, ...]  # the definitions that use the quantity
    chained: Expr  # by the chain rule, in the gradients of those definitions
    written_in: tuple[Quantity, ...]  # the earlier gradients that were replaced by their formulas
    simplified: Simplified

    @property
    def expr(self) -> Expr:
        return self.simplified.expr


class Sweep:
    """The gradients of the sum of `loss`'s entries with respect to `sources` and all that lies on the way."""

    def __init__(
        self,
        graph: Graph,
        loss: Quantity,
        sources: Collection[Quantity],
        score: Quantity | None = None,
        *,
        for_code: bool = False,
    ):
        self.graph = dict(graph)  # the definitions, then each gradient under its adjoint's name
        self.loss, self.score = loss, score
        self.simplify = Simplifier(self.graph)
        self.gradients: dict[Quantity, Gradient] = {}
        active = (downstream(graph, sources) & upstream(graph, loss)) | set(sources)
        shares: dict[Quantity, dict[Quantity, Expr]] = defaultdict(dict)
        for quantity in [*(q for q in reversed(list(graph)) if q in active), *(q for q in sources if q not in graph)]:
            if quantity != loss:
                self._gather(quantity, shares[quantity], cancel=quantity in graph or not for_code)
            if quantity in graph:
                _limit(graph[quantity], quantity)
                for used, share in pull_back(quantity, graph[quantity], self.adjoint(quantity), active).items():
                    shares[used][quantity] = share

    def adjoint(self, quantity: Quantity) -> Expr:
        """∂loss/∂quantity, by name."""
        return S.One if quantity == self.loss else Entry(quantity.adjoint)

    def formula(self, adjoint: Quantity) -> Expr:
        """A gradient's formula, followed through any gradients that it merely repeats."""
        expr = self.graph[adjoint]
        return self._written_in(expr, self._adjoints_in(expr)) if isinstance(expr, Entry) else expr

    def _gather(self, quantity: Quantity, shares: Mapping[Quantity, Expr], cancel: bool) -> None:
        chained = _limit(Add(*shares.values()), quantity)
        written_in = [adjoint for adjoint in self._adjoints_in(chained) if self._is_trivial(adjoint)]
        best = self.simplify(self._written_in(chained, written_in))
        # At the score any cancellation is worth having; elsewhere a name is usually the better read.
        gain = 0.0 if quantity == self.score else MIN_GAIN
        while cancel and (better := next(self._cancellations(best.expr, gain), None)):
            adjoints, simplified = better
            written_in += adjoints
            best = simplified if simplified.facts or not best.facts else best._replace(expr=simplified.expr)
        self.gradients[quantity] = Gradient(quantity, tuple(reversed(list(shares))), chained, tuple(written_in), best)
        self.graph[quantity.adjoint] = best.expr

    def _cancellations(self, expr: Expr, gain: float) -> Iterator[tuple[list[Quantity], Simplified]]:
        """Ways to write gradients into `expr` that come out with fewer symbols than went in, by the share `gain`."""
        earlier = [q for q in self._adjoints_in(expr) if length(self.formula(q)) <= MAX_WRITTEN_IN]
        # The gradients of statistics go in together: those of a mean and a variance, say.
        reduced = [adjoint for adjoint in earlier if len(Entry(adjoint).free) < len(free(expr))]
        for choice in dict.fromkeys([tuple(reduced), tuple(earlier), *((adjoint,) for adjoint in earlier[:4])]):
            went_in = _symbols(expr) + sum(_symbols(self.formula(adjoint)) - 1 for adjoint in choice)
            simplified = self.simplify(self._written_in(expr, choice))
            if choice and _symbols(simplified.expr) < (1 - gain) * went_in:
                yield list(choice), simplified
        # A cancellation can also span several lines, as when a softmax is written in parts.
        whole, adjoints = expr, list[Quantity]()
        while (more := self._adjoints_in(whole)) and len(adjoints) < MAX_SPAN and length(whole) < MAX_SPAN**2:
            whole, adjoints = self._written_in(whole, more), adjoints + more
        if adjoints and not more and _symbols((simplified := self.simplify(whole)).expr) <= _symbols(expr):
            yield adjoints, simplified

    def _written_in(self, expr: Expr, adjoints: Iterable[Quantity]) -> Expr:
        return substitute(expr, {adjoint: self.formula(adjoint) for adjoint in adjoints})

    def _is_trivial(self, adjoint: Quantity) -> bool:
        expr = self.graph[adjoint]
        return _symbols(expr) == 0 or (isinstance(expr, Entry) and expr.quantity.role != "adjoint")

    @staticmethod
    def _adjoints_in(expr: Expr) -> list[Quantity]:
        return sorted((q for q in mentions(expr) if q.role == "adjoint"), key=lambda quantity: quantity.order)

    def second_derivative(self, score: Quantity) -> Expr:
        """∂(d_score)/∂score, at the score's standard indices and `outside_axes(score)`, with all in between moving.

        Code's example axis is left out of the second set: an example's loss depends on its own score alone.
        """
        target = [index for index in outside_axes(score) if not (isinstance(index, Index) and index.size == EXAMPLES)]
        tangents = {score: Mul(*map(Delta, axes(score.shape), target))}
        between = downstream(self.graph, [score]) & upstream(self.graph, score.adjoint)
        for quantity, expr in self.graph.items():
            if quantity in between and quantity != score:
                change = push_forward(expr, tangents, lambda entry: entry_of(tangents[entry.quantity], entry))
                tangents[quantity] = self.simplify(_limit(change, score)).expr
        return tangents.get(score.adjoint, S.Zero)


@memoised
def _symbols(expr: Expr) -> int:
    return 1 if isinstance(expr, Leaf) and not parts(expr) else sum(map(_symbols, parts(expr)))


def _limit(expr: Expr, quantity: Quantity) -> Expr:
    if length(expr) > MAX_LENGTH:
        raise ModelError(
            f"a derivative at '{quantity.name}' is beyond the limit of {MAX_LENGTH:,} symbols; "
            "give names to the parts of the longest lines"
        )
    return expr
