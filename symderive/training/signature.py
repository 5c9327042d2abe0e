"""What a model asks of a table, and what its output means."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from symderive.algebra.graph import downstream
from symderive.algebra.quantities import Domain, Quantity
from symderive.codegen.kernel import Kernel, compile
from symderive.errors import DataError, ModelError
from symderive.syntax.model import Model
from symderive.training.tables.table import Floats

NO_OUTPUT = "This model predicts nothing. To predict, give it a line that defines yhat without the target."
_PROBES = 48


@dataclass(frozen=True, eq=False)
class Signature:
    """A model with one input vector and one target."""

    model: Model
    input: Quantity
    target: Quantity
    domain: Domain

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

    def takes_labels(self, columns: int) -> bool:
        """Whether a target of this many columns holds the names of classes."""
        return columns == 1 and (self.domain.sums_to_one or self.two_valued)

    @cached_property
    def output(self) -> Quantity | None:
        """What the model predicts: `yhat`, or else the score. A new row has no target for it to depend on."""
        output = self.model.prediction or self.kernel.structure.score
        return None if output in downstream(self.kernel.structure.graph, [self.target]) else output

    @property
    def classifies(self) -> bool:
        """Whether the output chooses among classes."""
        discrete = self.two_valued or self.domain.sums_to_one
        return discrete and self.output is not None and self.output.shape == self.target.shape

    @property
    def estimates(self) -> bool:
        """Whether the output is in the target's own units. A bare score for a count may be its logarithm."""
        direct = self.model.prediction is not None or self.domain.name == "Real"
        return direct and self.output is not None and self.output.shape == self.target.shape

    def sizes(self, features: int, outputs: int) -> dict[str, int]:
        """Every size, given the lengths of the input and the target."""
        fixed = {name: size for name, size in self.model.sizes.items() if name.isdigit()}
        for quantity, length in ((self.input, features), (self.target, outputs)):
            for name in quantity.shape:
                if fixed.setdefault(name, length) != length:
                    raise DataError(
                        f"the model needs {quantity.name} to have {fixed[name]} entries, but the data gives it {length}"
                    )
        sizes = {**self.model.sizes, **fixed}
        for name in self.model.size_names:
            if name not in sizes:
                raise ModelError(f"the data does not fix the size {name}. Give it, as in --set {name}=8.")
        return sizes

    def outputs(self, params: Mapping[str, Floats], X: Any) -> Floats:
        """The output for each row. One that overflows is infinite."""
        if self.output is None:
            raise ModelError(NO_OUTPUT)
        with np.errstate(all="ignore"):
            outputs = self.kernel.predict(**params, **{self.input.name: X})
        # A baseline that ignores its input gives one output for all the rows.
        return outputs if np.ndim(outputs) > len(self.output.shape) else np.repeat([outputs], len(X), axis=0)

    def mean_loss(self, params: Mapping[str, Floats], X: Any, y: Any) -> float:
        with np.errstate(all="ignore"):
            return float(self.kernel.loss_and_grad(**params, **{self.input.name: X, self.target.name: y})[0])

    @cached_property
    def gives_probabilities(self) -> bool:
        """Whether the output is a probability for each class, wherever it is tried."""
        if not self.classifies:
            return False
        outputs = np.concatenate([self.outputs(params, x) for params, x in self._probes])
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
            output = self.outputs(params, x)
            no, yes = (self.mean_loss(params, x, np.full_like(output, label)) for label in (0, 1))
            for threshold in agreement:
                agreement[threshold] += (output.mean() > threshold) == (yes < no)
        return max(agreement, key=agreement.__getitem__)

    @cached_property
    def _probes(self) -> list[tuple[dict[str, Floats], Floats]]:
        """Seeded parameters, from small to large, each with one input row."""
        rng = np.random.default_rng(0)
        sizes = dict.fromkeys(self.model.size_names, 3) | {
            name: size for name, size in self.model.sizes.items() if name.isdigit()
        }

        def draw(quantity: Quantity, scale: float) -> Floats:
            return rng.normal(0, scale, [sizes[name] for name in quantity.shape])

        return [
            ({param.name: draw(param, scale) for param in self.model.params}, draw(self.input, 1)[None])
            for scale in np.geomspace(0.2, 4, _PROBES)
        ]


@lru_cache(maxsize=64)
def signature_of(model: Model) -> Signature:
    """Refuses a model that cannot be trained on a table."""
    inputs, targets = model.inputs, model.targets
    needs = "training needs one input vector, such as x: Input[D], and one target, such as y: Real"
    if len(inputs) != 1 or len(inputs[0].shape) != 1:
        found = f"{len(inputs)} inputs" if len(inputs) != 1 else f"an input {inputs[0].name} that is no vector"
        raise ModelError(f"{needs}; this model has {found}")
    if len(targets) != 1 or len(targets[0].shape) > 1 or targets[0].domain is None:
        found = f"{len(targets)} targets" if len(targets) != 1 else "a matrix for a target"
        raise ModelError(f"{needs}; this model has {found}")
    return Signature(model, inputs[0], targets[0], targets[0].domain)
