"""A model's derived loss and gradients as NumPy code: the only gradient that training and verification use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy import Expr

from symderive.algebra.graph import downstream
from symderive.algebra.leaves import moved
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import EXAMPLES, axes
from symderive.calculus.old.batch import batched, has_examples, with_examples
from symderive.calculus.old.chain import outside_axes
from symderive.calculus.old.sweep import Sweep
from symderive.calculus.stable import stabilise
from symderive.calculus.structure import Structure
from symderive.codegen.arguments import check_domain, checked
from symderive.codegen.blocks import map_blocks
from symderive.codegen.program import Mean, Program, Result, generate
from symderive.codegen.runtime import Array
from symderive.errors import DataError, ModelError
from symderive.syntax.loading import ModelLike, load
from symderive.syntax.model import Model


def compile(model: ModelLike) -> Kernel:
    """The kernel of a model. Each of its functions is generated when it is first used."""
    return _kernel(load(model))


class Kernel:
    """`loss_and_grad` and `predict` check their arguments and share large inputs among threads.

    The properties that give a `Program` are the generated functions themselves.
    """

    def __init__(self, model: Model, structure: Structure | None = None) -> None:
        self.model = model
        self.structure = structure or Structure(model, name_score=True)
        data = (*model.inputs, *model.targets)
        self._varying = downstream(self.structure.graph, data)
        self._graph = batched(stabilise(self.structure.graph, self.structure.score), data)
        self._arguments = [*model.params, *map(with_examples, data)]

    def __repr__(self) -> str:
        return f"<Kernel of {self.model.title!r}>"

    def loss_and_grad(self, /, **values: ArrayLike) -> tuple[float, dict[str, Array]]:
        """The mean loss and its gradient by parameter. Inputs and targets have a leading example axis."""
        loss, gradients = 0.0, dict.fromkeys((param.name for param in self.model.params), 0.0)
        for share, (block_loss, block_gradients) in self._in_blocks(self.block, values):
            loss += share * block_loss
            gradients = {name: total + share * block_gradients[name] for name, total in gradients.items()}
        return np.asarray(loss).item(), {name: np.asarray(total) for name, total in gradients.items()}

    def predict(self, /, **values: ArrayLike) -> Array:
        """`yhat` for each example, from the parameters and inputs; the score where the model has no `yhat`."""
        blocks = [block for _, block in self._in_blocks(self.prediction, values)]
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0]

    def _in_blocks(self, program: Program, values: Mapping[str, ArrayLike]) -> Iterator[tuple[float, Any]]:
        """The program's result on each block of examples, and that block's share of them."""
        arrays, sizes = checked(self.model, program.arguments, values)
        rows = sizes.get(EXAMPLES, 1)
        data = [argument for argument in program.arguments if has_examples(argument)]

        def run(block: slice) -> tuple[float, Any]:
            part = {argument.name: arrays[argument.name][block] for argument in data}
            for target in data:
                if target.domain:
                    check_domain(target, part[target.name], block.start, sizes)
            try:
                return (block.stop - block.start) / rows, program(**arrays | part)
            except np.linalg.LinAlgError:
                raise DataError("a matrix that the model inverts is singular at these values") from None

        per_row = (math.prod(sizes.get(s, 1) for s in shape[:-1]) for shape in program.shapes if EXAMPLES in shape)
        return map_blocks(run, rows, 8 * sum(per_row))

    @cached_property
    def block(self) -> Program:
        """(mean loss, gradient by parameter name)."""
        loss = self._batched(self.model.loss)
        mean: Callable[[Quantity], Result] = Mean if has_examples(loss) else lambda quantity: quantity
        gradients = {param.name: mean(param.adjoint) for param in self.model.params}
        return generate(self.model, self._sweep.graph, (mean(loss), gradients), self._arguments)

    @cached_property
    def head(self) -> Program:
        """From the score: (loss, its gradient at the score), for each example."""
        return self._from_score((self._batched(self.model.loss), self.score.adjoint))

    @cached_property
    def losses(self) -> Program:
        """From the score: each example's loss."""
        return self._from_score(self._batched(self.model.loss))

    @cached_property
    def curvature(self) -> Program:
        """From the score: the second derivative of each example's loss."""
        hessian, expr = self._second(diagonal=False)
        return self._from_score(hessian, {hessian: expr})

    @cached_property
    def curvature_diagonal(self) -> Program:
        """From the score: the diagonal of that second derivative."""
        hessian, expr = self._second(diagonal=True)
        return self._from_score(hessian, {hessian: expr})

    @cached_property
    def slope_and_curvature(self) -> Program:
        """From the score: the gradient and the diagonal of the second derivative, as boosting takes them."""
        hessian, expr = self._second(diagonal=True)
        return self._from_score((self.score.adjoint, hessian), {hessian: expr})

    @cached_property
    def link(self) -> Program:
        """From the score: the prediction."""
        return self._from_score(self._batched(self.model.prediction) if self.model.prediction else self.score)

    @cached_property
    def score(self) -> Quantity:
        return self._batched(self.structure.required_score("this"))

    def _from_score(self, result: Result, more: Mapping[Quantity, Expr] | None = None) -> Program:
        return generate(self.model, {**self._sweep.graph, **(more or {})}, result, [self.score], self._arguments)

    @cached_property
    def prediction(self) -> Program:
        """From the parameters and inputs: what `predict` returns."""
        if not (self.model.prediction or self.structure.score):
            raise ModelError("the model has nothing to predict; name the prediction yhat")
        result = self._batched(self.model.prediction) if self.model.prediction else self.score
        return generate(self.model, self._graph, result, [], self._arguments)

    @cached_property
    def _sweep(self) -> Sweep:
        score = self.score if self.structure.score else None
        return Sweep(self._graph, self._batched(self.model.loss), self.model.params, score, for_code=True)

    @cached_property
    def _second_derivative(self) -> Expr:
        return self._sweep.second_derivative(self.score)

    def _second(self, diagonal: bool) -> tuple[Quantity, Expr]:
        """The Hessian at the score, whose axes are a row, a column and the example; or its diagonal."""
        score, expr = self.score, self._second_derivative
        hessian = replace(score, name=self.model.unused(f"dd_{score.name}"))
        if score.shape[:1] in ((), (EXAMPLES,)):
            return hessian, expr
        (row, *example), column = axes(score.shape), outside_axes(score)[0]
        if diagonal:
            return hessian, self._sweep.simplify(moved(expr, [column], [row])).expr
        hessian = replace(hessian, shape=score.shape[:1] + score.shape)
        return hessian, moved(expr, [row, column, *example], axes(hessian.shape))

    def _batched(self, quantity: Quantity) -> Quantity:
        return with_examples(quantity) if quantity in self._varying else quantity


_kernel = lru_cache(maxsize=64)(Kernel)
