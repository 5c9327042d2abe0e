"""Finding `weight @ vector + bias` in expressions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr, Mul, S

from symderive.algebra.graph import Graph
from symderive.algebra.leaves import Entry, moved
from symderive.algebra.names import Glossary
from symderive.algebra.quantities import Quantity
from symderive.algebra.subscripts import Index, axes
from symderive.algebra.sums import Sum
from symderive.algebra.trees import mentions, parts, rewrite, walk


@dataclass(frozen=True)
class Layer:
    """`weight @ vector + bias`. `axis` is the axis of the weight that meets the vector."""

    weight: Quantity
    axis: int
    bias: Quantity | None

    @property
    def params(self) -> tuple[Quantity, ...]:
        return (self.weight, self.bias) if self.bias else (self.weight,)


def with_line(graph: Graph, score: Quantity, product: Sum, bias: Quantity | None) -> dict[Quantity, Expr]:
    """The graph with `score = product + bias` as a line, and `score − bias` wherever the product stood."""
    product = moved(product, product.free, axes(score.shape))
    offset = Entry(bias) if bias else S.Zero
    glossary = Glossary()
    glossary.add(product, Entry(score) - offset)
    changed: dict[Quantity, Expr] = {}
    for quantity, expr in graph.items():
        named = rewrite(expr, lambda part: glossary.find(part) or part)
        if named != expr:
            changed.setdefault(score, product + offset)
        changed[quantity] = named
    return changed


def plain_params(product: Expr) -> Iterator[Quantity]:
    """The parameters that are plain factors of a product, or of a matrix product of parameters inside it."""
    for factor in Mul.make_args(product):
        if isinstance(factor, Entry) and factor.quantity.role == "param":
            yield factor.quantity
        elif isinstance(factor, Sum) and all(quantity.role == "param" for quantity in mentions(factor)):
            yield from plain_params(factor.body)


def layers(expr: Expr, siblings: tuple[Expr, ...] = ()) -> Iterator[tuple[Layer, Sum, Quantity]]:
    """Each occurrence of a parameter times a vector: the layer, the product and the vector."""
    scale, bare = expr.as_coeff_Mul()
    if isinstance(bare, Sum) and len(factors := Mul.make_args(bare.body)) == 2:
        for weight, vector in (factors, factors[::-1]):
            is_weight = (
                isinstance(weight, Entry) and weight.quantity.role == "param" and len(weight.free) == len(weight.at)
            )
            plain = is_weight and weight.plain and isinstance(vector, Entry) and vector.plain
            if plain and not vector.quantity.is_token and vector.at == bare.bound and vector.quantity.role != "param":
                at = tuple(index for index in weight.at if index not in bare.bound)
                biases = (term / scale for term in siblings)
                bias = next((b.quantity for b in biases if _is_bias(b, at)), None)
                yield Layer(weight.quantity, weight.at.index(bare.bound[0]), bias), bare, vector.quantity
                return
    for part in parts(expr):
        yield from layers(part, expr.args if expr.is_Add else ())


def _is_bias(term: Expr, at: tuple[Index | int, ...]) -> bool:
    return isinstance(term, Entry) and term.quantity.role == "param" and term.plain and term.at == at


def ratio_to_bias(graph: Graph, product: Sum, bias: Quantity) -> Expr | None:
    """a/c, where the graph has a sum with the terms a·product and c·bias."""
    for part in (part for expr in graph.values() for part in walk(expr) if part.is_Add):
        numbers = {rest: number for number, rest in (term.as_coeff_Mul() for term in part.args)}
        if product in numbers and len(bias.shape) == len(product.free) and Entry(bias, product.free) in numbers:
            return numbers[product] / numbers[Entry(bias, product.free)]
    return None
