"""What a model's formulas tell the optimisers. Each fact is worked out once, when it is first needed."""

from functools import cached_property, lru_cache

from symderive.algebra.functions import Abs, Comparison, Piecewise
from symderive.algebra.graph import Graph, downstream, upstream
from symderive.algebra.operators import Max
from symderive.algebra.trees import mentions, walk
from symderive.calculus import variants
from symderive.calculus.convexity import Bends
from symderive.calculus.dimensions import powers_of_data
from symderive.calculus.structure import Structure
from symderive.codegen.kernel import Kernel


class Traits:
    def __init__(self, kernel: Kernel) -> None:
        self.model, self.graph = kernel.model, kernel.structure.graph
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
    def powers(self) -> dict[str, dict[str, float]]:
        return powers_of_data(self.graph, self.model.params, (*self.model.inputs, *self.model.targets))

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


traits_of = lru_cache(maxsize=64)(Traits)
