"""What a model asks of a table, and what its output means."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from symderive.algebra.graph import downstream
from symderive.algebra.quantities import DOMAINS, Domain, Quantity, Shape
from symderive.calculus.layers import layers
from symderive.codegen.domains import sample
from symderive.codegen.kernel import Kernel, compile
from symderive.errors import ModelError
from symderive.syntax.model import Model
from symderive.training.data import Data
from symderive.training.tables.table import Floats

NO_OUTPUT = "This model predicts nothing. To predict, give it a line that defines yhat without the target."
_PROBES = 48


def domain_of(target: Quantity) -> Domain:
    assert target.domain is not None
    return target.domain


def takes_labels(target: Quantity, columns: int) -> bool:
    """Whether a target of this many columns holds the names of classes."""
    return columns == 1 and len(target.shape) < 2 and (domain_of(target).sums_to_one or bool(domain_of(target).values))


def given_shape(quantity: Quantity) -> Shape:
    """The axes that one example's columns fill. Labels along several axes leave out the axis of the classes."""
    return (
        quantity.shape[:-1] if quantity.one_hot and (quantity.role == "input" or quantity.shape[1:]) else quantity.shape
    )


@dataclass(frozen=True, eq=False)
class Signature:
    """A model's inputs and targets, as data sees them."""

    model: Model

    @cached_property
    def input(self) -> Quantity | None:
        """The first input vector, which alone is expanded to a degree and standardised."""
        return next((one for one in self.model.inputs if len(one.shape) == 1 and not one.one_hot), None)

    @cached_property
    def target(self) -> Quantity | None:
        """The first target, which is the one that is predicted."""
        return next(iter(self.model.targets), None)

    @property
    def domain(self) -> Domain:
        return domain_of(self.target) if self.target else DOMAINS["Real"]

    def has_bias(self, vector: Quantity) -> bool:
        """Whether biases absorb a shift of this input, so that a category can have a baseline."""
        structure = self.trainer[0].structure
        found = [layer for expr in structure.graph.values() for layer, _, taken in layers(expr) if taken == vector]
        found = list(structure.input_layers) if vector == self.input and structure.input_layers else found
        return bool(found) and all(layer.bias for layer in found)

    @cached_property
    def kernel(self) -> Kernel:
        return compile(self.model)

    @cached_property
    def trainer(self) -> tuple[Kernel, Mapping[str, float]]:
        """The kernel that is best to optimise, and the factor that turns any parameter of it into the model's."""
        linear = self.kernel.structure.made_linear()
        return (Kernel(self.model, linear[0]), linear[1]) if linear else (self.kernel, {})

    @property
    def two_valued(self) -> bool:
        """Whether each entry of the target is one of two values, whatever the other entries are."""
        return bool(self.domain.values) and not self.domain.sums_to_one

    @cached_property
    def output(self) -> Quantity | None:
        """What the model predicts: `yhat`, or else the score. A new row has no target for it to depend on."""
        output = self.model.prediction or self.kernel.structure.score
        return None if output in downstream(self.kernel.structure.graph, self.model.targets) else output

    @property
    def classifies(self) -> bool:
        """Whether the output chooses among classes."""
        discrete = self.two_valued or self.domain.sums_to_one
        return discrete and self._like_target

    @property
    def estimates(self) -> bool:
        """Whether the output is in the target's own units. A bare score for a count may be its logarithm."""
        direct = self.model.prediction is not None or self.domain.name == "Real"
        return direct and self._like_target

    @property
    def _like_target(self) -> bool:
        return self.output is not None and self.target is not None and self.output.shape == self.target.shape

    def outputs(self, params: Mapping[str, Floats], inputs: Mapping[str, Any], rows: int) -> Floats:
        """The output for each row. One that overflows is infinite."""
        if self.output is None:
            raise ModelError(NO_OUTPUT)
        with np.errstate(all="ignore"):
            outputs = self.kernel.predict(**params, **inputs)
        # A baseline that ignores its input gives one output for all the rows.
        return outputs if np.ndim(outputs) > len(self.output.shape) else np.repeat([outputs], rows, axis=0)

    def mean_loss(self, params: Mapping[str, Floats], data: Data) -> float:
        with np.errstate(all="ignore"):
            return float(self.kernel.loss_and_grad(**params, **data.arrays)[0])

    @cached_property
    def gives_probabilities(self) -> bool:
        """Whether the output is a probability for each class, wherever it is tried."""
        if not self.classifies:
            return False
        outputs = np.concatenate([self.outputs(params, x, 1) for params, x in self._probes])
        outputs = outputs[~np.isnan(outputs).reshape(len(outputs), -1).any(axis=1)]
        normalised = not self.domain.sums_to_one or np.allclose(outputs.sum(axis=-1), 1)
        return bool(normalised and np.all((outputs >= 0) & (outputs <= 1)))

    @cached_property
    def threshold(self) -> float:
        """The output above which a two-valued entry is positive.

        It is ½ for a probability and 0 for a margin. Any other output for a 0/1 target may be a logit or an
        estimate of the target, and the loss shows which.
        """
        if self.gives_probabilities:
            return 0.5
        if self.domain.values != (0, 1):
            return 0.0
        agreement = {0.0: 0, 0.5: 0}
        for params, x in self._probes:
            output = self.outputs(params, x, 1)
            labelled = (x | {self.model.targets[0].name: np.full_like(output, label)} for label in (0, 1))
            no, yes = (self.mean_loss(params, Data(arrays, {})) for arrays in labelled)
            for threshold in agreement:
                agreement[threshold] += (output.mean() > threshold) == (yes < no)
        return max(agreement, key=agreement.__getitem__)

    @cached_property
    def _probes(self) -> list[tuple[dict[str, Floats], dict[str, Floats]]]:
        """Seeded parameters, from small to large, each with one row of data."""
        rng = np.random.default_rng(0)
        sizes = dict.fromkeys(self.model.size_names, 3) | {
            name: size for name, size in self.model.sizes.items() if name.isdigit()
        }

        def draw(quantity: Quantity, scale: float) -> Floats:
            return scale * sample(quantity.domain, tuple(sizes[name] for name in quantity.shape), rng)

        data = (*self.model.inputs, *self.model.targets)
        return [
            ({one.name: draw(one, scale) for one in self.model.params}, {one.name: draw(one, 1)[None] for one in data})
            for scale in np.geomspace(0.2, 4, _PROBES)
        ]


@lru_cache(maxsize=64)
def signature_of(model: Model) -> Signature:
    """Refuses a model that cannot be trained on a table."""
    if not (model.inputs or model.targets):
        raise ModelError("training needs an input or a target, such as x: Input[D] and y: Real")
    return Signature(model)
