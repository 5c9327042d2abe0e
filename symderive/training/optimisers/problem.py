"""A model and its data, with what is learnt about the data once and serves every penalty and optimiser."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from symderive.codegen.blocks import LEAST_ROWS
from symderive.codegen.kernel import Kernel
from symderive.errors import DataError, ModelError, Option
from symderive.syntax.model import Model
from symderive.training.data import Data
from symderive.training.optimisers import Array
from symderive.training.optimisers.columns import survey
from symderive.training.optimisers.design import Design
from symderive.training.optimisers.minimise import End
from symderive.training.optimisers.objective import Objective, widest_line
from symderive.training.optimisers.options import Options
from symderive.training.optimisers.sampling import Sampler
from symderive.training.optimisers.spectrum import decompose
from symderive.training.optimisers.traits import traits_of

# The most columns that are decomposed, for an iterative optimiser and for least squares.
WIDEST, WIDEST_EXACT = 2000, 5000
# From this many rows or cells a table is large, and from the last number of rows a sample of it is worth drawing.
LARGE_ROWS, LARGE_CELLS, SAMPLED_ROWS = 50_000, 1 << 22, 20_000
# A sample of this many rows, and this many more for each column, shows the correlations well enough to whiten them.
WHITENING_ROWS, ROWS_PER_COLUMN = 2000, 40
# The working memory that a fit may need, and the copies of the parameters and of a block's widest line that it holds.
MOST_BYTES, PARAMETER_COPIES, LINE_COPIES = 4 << 30, 60, 8
# The size of an input or a target is measured on about this many of its values.
MEASURED_CELLS = 1 << 18


@dataclass(frozen=True)
class Result:
    objective: Objective
    params: Array  # flat, in the data's units
    history: Sequence[float]
    end: End
    optimizer: str
    remainder: Array | None = None
    optimum: float | None = None  # where another optimiser found it
    notes: Sequence[str] = ()
    path: Sequence[tuple[int, Array]] = ()  # `params` at some epochs


class Problem:
    def __init__(self, kernel: Kernel, data: Data, options: Options) -> None:
        if not len(data):
            raise DataError("There are no rows to train on.")
        if data.weights is not None:
            data = replace(data, weights=data.weights / data.weights.mean())
        self.kernel, self.options, self.structure, self.traits = kernel, options, kernel.structure, traits_of(kernel)
        self.data = data = replace(data, sizes={**kernel.model.sizes, **data.sizes})
        _refuse_if_too_large(kernel, data)
        self.given = _starts(kernel.model, options.start or {}, data.sizes)
        name = self.structure.vector.name if self.structure.vector else None
        X = data.arrays[name] if name else np.empty((len(data), 0))
        N, D = X.shape
        self.names = data.names or [str(column) for column in range(D)]
        plain = self.structure.linear and not self.traits.barrier
        self.exact = plain and self.structure.least_squares and options.method not in ("newton", "lbfgs")
        self.large = N >= LARGE_ROWS or N * max(D, widest_line(kernel, data)) >= LARGE_CELLS
        narrow = bool(self.structure.input_layers) and min(N, D) <= (WIDEST_EXACT if self.exact else WIDEST)
        self.linear = plain and narrow  # whether the fast path can take it
        sampled = narrow and self.large and N >= SAMPLED_ROWS and not self.exact
        enough = WHITENING_ROWS + ROWS_PER_COLUMN * D
        by_sample = sampled and enough < N / 4
        self.columns = survey(
            X, self.names, data.weights, products=narrow and D < N and not by_sample, leverage=sampled
        )
        self.design = Design.standard(name, X, self.columns, self.traits)
        self.sampler = None
        if self.columns.leverage is not None:
            others = [array for key, array in data.arrays.items() if key != name]
            self.sampler = Sampler(self.columns.leverage, others, data.weights, options.seed)
        sample = self.sampler.draw(enough) if self.sampler and by_sample else None
        self.spectrum = decompose(self.design, self.columns, sample, data.weights) if narrow else None

    def objective(self, l2: float, textbook: bool = False) -> Objective:
        """In standard units whichever units the penalty is in, unless the steps must be the textbook's."""
        design, raw = self.design, not self.options.standardize
        if raw and textbook:
            design = Design.raw(design.name, design.X)
        elif raw and l2 and self.structure.input_layers:
            design = design.for_raw_penalty(l2)
        # In a model with no bias, a constant column stands in for one, and its size is its unit.
        spread = np.where(self.columns.spread > 0, self.columns.spread, abs(self.columns.mean))
        # The fast path has coordinates of its own, and a rate that the user chose is meant for the parameters.
        plain = (raw or self.options.lr) if textbook else self.linear
        units = {} if plain else {name: self._product(one.unit) for name, one in self.traits.dimensions.items()}
        objective = Objective(self.kernel, self.data, design, l2, np.ones_like(spread) if raw else spread, units)
        for name, unit in units.items():
            objective.origin[objective.places[name]] = (
                np.log(self._product(self.traits.dimensions[name].logarithm)) / unit
            )
        if self.large:
            objective.fixed = self.kernel.fixed_terms(**{k: v for k, v in self.data.arrays.items() if v.ndim == 1})
        # Other inputs, such as an image, count as divided by their size.
        others = {one.name for one in self.kernel.model.inputs if one != self.structure.vector}
        for name in self.structure.weights if l2 and others and not raw else ():
            powers = {of: power for of, power in self.traits.dimensions[name].unit.items() if of in others}
            objective.penalty[objective.places[name]] /= self._product(powers) ** 2
        return objective

    @cached_property
    def sizes(self) -> dict[str, float]:
        """The size of each input and target that has units: a target's spread, and an input's distance from 0."""
        model, sizes = self.kernel.model, {}
        for quantity in (*model.inputs, *model.targets):
            standardised = quantity == self.structure.vector and self.structure.input_layers
            if not standardised and not (quantity.domain and (quantity.domain.values or quantity.domain.sums_to_one)):
                array = self.data.arrays[quantity.name]
                sizes[quantity.name] = _size(array[:: 1 + array.size // MEASURED_CELLS], quantity.role == "target")
        return sizes

    def _product(self, powers: Mapping[str, float]) -> float:
        return prod(self.sizes.get(of, 1.0) ** power for of, power in powers.items())


def _size(values: Array, centred: bool) -> float:
    largest = float(abs(values.astype(float)).max(initial=0)) or 1.0
    values = values / largest
    return largest * float((centred and values.std()) or np.sqrt(np.mean(values**2)) or 1)


def _starts(model: Model, given: Mapping[str, ArrayLike], sizes: Mapping[str, int]) -> dict[str, Array]:
    """The starts of the model and of the user, each in its parameter's shape."""
    shapes, starts = {param.name: tuple(sizes[size] for size in param.shape) for param in model.params}, {}
    for name, value in {**model.starts, **given}.items():
        if name not in shapes:
            raise ModelError(f"{Option('start')} names {name!r}, but the parameters are {', '.join(shapes)}.")
        try:
            starts[name] = np.broadcast_to(np.asarray_chkfinite(value, float), shapes[name])
        except (TypeError, ValueError):
            many = f", or {' × '.join(map(str, shapes[name]))} of them" if shapes[name] else ""
            raise ModelError(f"The start of {name} must be a finite number{many}, not {value!r}.") from None
        domain = model.quantities[name].domain
        if domain and not all(map(domain.admits, starts[name].flat)):
            raise ModelError(f"The start of {name} is {value}, but {name} must be {domain.description}.")
    return starts


def _refuse_if_too_large(kernel: Kernel, data: Data) -> None:
    count = sum(prod(data.sizes[size] for size in param.shape) for param in kernel.model.params)
    needed = 8 * (PARAMETER_COPIES * count + LINE_COPIES * min(len(data), LEAST_ROWS) * widest_line(kernel, data))
    if needed > MOST_BYTES:
        sizes = ", ".join(f"{name} = {data.sizes[name]:,}" for name in kernel.model.size_names)
        raise ModelError(
            f"With {sizes} the model has {count:,} parameters, and training it would take about "
            f"{needed >> 30:,} GiB of memory. The limit is {MOST_BYTES >> 30} GiB. Choose smaller sizes."
        )
