"""What a model's formulas tell the optimisers. Each fact is worked out once, when it is first needed."""

from functools import cached_property, lru_cache

from sympy import Expr

from symderive.algebra.functions import Abs, Comparison, Piecewise
from symderive.algebra.graph import Graph, downstream, upstream
from symderive.algebra.leaves import Entry
from symderive.algebra.operators import Max
from symderive.algebra.quantities import Quantity
from symderive.algebra.trees import mentions, walk
from symderive.calculus import variants
from symderive.calculus.convexity import Bends
from symderive.calculus.dimensions import Dimension, dimensions
from symderive.calculus.structure import Structure
from symderive.codegen.kernel import Kernel


class Traits:
    def __init__(self, kernel: Kernel) -> None:
        self.model, self.structure, self.graph = kernel.model, kernel.structure, kernel.structure.graph
        domains = [target.domain for target in self.model.targets if target.domain]
        # Whether the targets are all classes; and all classes or counts, so that the loss has no units.
        self.discrete = bool(domains) and all(domain.values or domain.sums_to_one for domain in domains)
        self.unitless = bool(domains) and all(d.values or d.sums_to_one or d.name == "Count" for d in domains)

    @cached_property
    def convex(self) -> bool:
        """Whether the loss is shown to be convex, so that its curvature is nowhere negative."""
        return Bends(self.graph, self.model.params).known[self.model.loss].convex

    @cached_property
    def cornered(self) -> bool:
        """Whether the parameters choose between cases. A choice by the data alone leaves the loss smooth in them."""
        moving, live = downstream(self.graph, self.model.params), upstream(self.graph, self.model.loss)
        parts = (part for quantity, expr in self.graph.items() if quantity in live for part in walk(expr))
        choices = (part for part in parts if isinstance(part, Abs | Piecewise | Comparison | Max))
        return any(not moving.isdisjoint(mentions(choice)) for choice in choices)

    @cached_property
    def against_score(self) -> list[list[Quantity]]:
        """For each use of the score, what it is subtracted from, or what is subtracted from it."""
        score, uses = self.structure.score, []
        for part in (part for expr in self.graph.values() for part in walk(expr)):
            terms = [term.as_coeff_Mul() for term in part.args] if part.is_Add else [(1, arg) for arg in part.args]
            entries = [(number, term.quantity) for number, term in terms if isinstance(term, Entry)]
            for own, _ in (entry for entry in entries if entry[1] == score and not _is_multiple(part)):
                uses.append([other for number, other in entries if number == -own])
        return uses

    @cached_property
    def cut_points(self) -> set[str]:
        """The parameters that serve as the bias of a score that is only ever set against them, as in c[k] − w·x."""
        structure = self.structure
        if structure.hidden or len(structure.input_layers) != 1 or not structure.score or structure.score.shape:
            return set()
        found = [{one.name for one in opposed if one.role == "param"} for opposed in self.against_score]
        return set().union(*found) if all(found) and not structure.input_layers[0].bias else set()

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        return dimensions(self.graph, self.model.params, (*self.model.inputs, *self.model.targets))

    @cached_property
    def barrier(self) -> Kernel | None:
        return self._kernel(variants.barrier(self.model, self.graph))

    @cached_property
    def residual(self) -> Kernel | None:
        return self._kernel(variants.residual(self.model, self.graph))

    @cached_property
    def curve(self) -> tuple[list[str], list[str]]:
        """The parameters in which the residual is linear, and its others."""
        if not self.residual:
            return [], []
        graph = self.residual.structure.graph
        linear, used = variants.linear_params(self.model, graph), upstream(graph, self.model.loss)
        return [p.name for p in linear], [p.name for p in self.model.params if p in used and p not in linear]

    def _kernel(self, graph: Graph | None) -> Kernel | None:
        return Kernel(self.model, Structure(self.model, graph)) if graph else None


def _is_multiple(expr: Expr) -> bool:
    """Whether this is a number times one entry, which counts as a term of the sum that holds it."""
    return bool(expr.is_Mul) and isinstance(expr.as_coeff_Mul()[1], Entry)


traits_of = lru_cache(maxsize=64)(Traits)
