"""A model and its data, with what is learnt about the data once and serves every penalty and optimiser."""

from collections.abc import Mapping, Sequence

import numpy as np

from symderive.codegen.kernel import Kernel
from symderive.training.optimisers import Array
from symderive.training.optimisers.columns import survey
from symderive.training.optimisers.design import Design
from symderive.training.optimisers.objective import Objective
from symderive.training.optimisers.options import Options
from symderive.training.optimisers.sampling import Sampler
from symderive.training.optimisers.scores import Coordinates
from symderive.training.optimisers.spectrum import decompose, whiten

# The most columns that are decomposed, for an iterative optimiser and for least squares.
WIDEST, WIDEST_EXACT = 2000, 5000


class Problem:
    def __init__(
        self,
        kernel: Kernel,
        X: Array,
        y: Array,
        sizes: Mapping[str, int],
        options: Options,
        names: Sequence[str],
    ) -> None:
        self.kernel, self.X, self.y, self.sizes, self.options = kernel, X, y, sizes, options
        self.structure = kernel.structure
        N, D = X.shape
        self.exact = self.structure.least_squares and options.method not in ("newton", "lbfgs")
        self.large = N >= 50_000 or X.size >= 1 << 22
        narrow = bool(self.structure.input_layers) and min(N, D) <= (WIDEST_EXACT if self.exact else WIDEST)
        sampled = narrow and self.large and N >= 20_000 and not self.exact
        # A sample of this size shows the columns' correlations well enough to whiten them.
        enough = 2000 + 40 * D
        by_sample = sampled and enough < N / 4
        self.columns = survey(X, names, products=narrow and D < N and not by_sample, leverage=sampled)
        self.design = Design.standard(X, self.columns, self.structure)
        leverage = self.columns.leverage
        self.sampler = None if leverage is None else Sampler(leverage, y, options.seed)
        sample = self.sampler.draw(enough) if self.sampler and by_sample else None
        self.spectrum = decompose(self.design, self.columns, sample) if narrow else None

    def objective(self, l2: float, textbook: bool = False) -> Objective:
        """In standard units whichever units the penalty is in, unless the steps must be the textbook's."""
        design, raw = self.design, not self.options.standardize
        if raw and textbook:
            design = Design.raw(self.X)
        elif raw and l2 and self.structure.input_layers:
            design = design.for_raw_penalty(l2)
        # In a model with no bias, a constant column stands in for one, and its size is its unit.
        spread = np.where(self.columns.spread > 0, self.columns.spread, abs(self.columns.mean))
        return Objective(self.kernel, design, self.y, self.sizes, l2, np.ones_like(spread) if raw else spread)

    def coordinates(self, objective: Objective) -> Coordinates | None:
        if not self.structure.linear or not self.spectrum:
            return None
        shrink = np.where(self.design.gain > 0, objective.design.gain / self.design.gain, 0)
        weights, _ = objective.layers[0]
        return Coordinates(objective, *whiten(self.spectrum, shrink, objective.penalty[weights[0]]))
