"""Subscripts with shifts and strides, as slices and sliding windows on an array that is padded with zeros."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sympy import Expr, S

from symderive.algebra.leaves import Position, Size
from symderive.algebra.subscripts import Affine, Index, Subscript
from symderive.codegen.arrays.extents import Extents
from symderive.codegen.arrays.indexed import Indexed
from symderive.codegen.arrays.operations import Along, Op, Pad, Slice, Span, Windows


class Reach(NamedTuple):
    """The places that a subscript takes, on an axis that is padded to hold them all."""

    before: Expr
    after: Expr
    span: Span


def reach(subscript: Subscript, size: str, extents: Extents) -> Reach:
    form = Affine.of(subscript)
    least, end = form.least(), (form * -1).least() * -1 + 1
    before = extents.positive_part(least * -1)
    start = None if extents.is_never_negative(least * -1) else Position(least) + before
    stop = None if extents.is_never_negative(end - size) else Position(end) + before
    return Reach(before, extents.positive_part(end - size), Span(start, stop))


def subscripted(array: Indexed, subscripts: Sequence[Subscript], extents: Extents) -> Indexed:
    """The array at a subscript for each axis. An index may come to stand on several axes."""
    op = array.op
    reaches = [reach(subscript, axis.size, extents) for subscript, axis in zip(subscripts, array.axes, strict=True)]
    if any(before != 0 or after != 0 for before, after, _ in reaches):
        shape = tuple(before + length + after for length, (before, after, _) in zip(op.shape, reaches, strict=True))
        op = Pad((op,), shape, op.kind, tuple((before, after) for before, after, _ in reaches))
    # The index with the longest stride and the most places moves the window; the others look inside it.
    terms = [
        sorted(Affine.of(subscript).indices.items(), key=lambda term: (abs(term[1]), extents.guess(term[0].size)))
        for subscript in subscripts
    ]
    op = _cut(op, [span for *_, span in reaches], terms)
    axes: list[Index] = []
    for own in filter(None, terms):
        axis = len(axes)
        for count in range(len(own) - 1, 0, -1):
            index, step = own[count]
            shape = (*op.shape[:axis], _extent(own[:count]), Size(index.size), *op.shape[axis + 1 :])
            op = Windows((op,), shape, op.kind, axis, abs(step))
        if len(own) > 1:
            others = range(len(op.shape) - axis - 1)
            op = _cut(op, [Span()] * len(op.shape), [*[None] * axis, own[:1], *(None for _ in others)])
        axes += [index for index, _ in own]
    backwards = tuple(place for place, (_, step) in enumerate(term for own in terms for term in own) if step < 0)
    return Indexed(Along((op,), op.shape, op.kind, "flip", backwards) if backwards else op, tuple(axes))


Terms = Sequence[tuple[Index, int]]


def _extent(terms: Terms) -> Expr:
    return 1 + sum(abs(step) * (Size(index.size) - 1) for index, step in terms)


def _cut(op: Op, spans: Sequence[Span], terms: Sequence[Terms | None]) -> Op:
    """On each axis, one place for a subscript with no index, and every step-th place for one with a single index."""
    cuts: list[Span | Expr] = []
    shape: list[Expr] = []
    for length, span, own in zip(op.shape, spans, terms, strict=True):
        if own is None:
            cuts.append(span)
            shape.append(length)
        elif not own:
            cuts.append(S.Zero if span.start is None else span.start)
        else:
            cuts.append(span._replace(step=abs(own[0][1])) if len(own) == 1 else span)
            shape.append(Size(own[0][0].size) if len(own) == 1 else _extent(own))
    return op if all(cut == Span() for cut in cuts) else Slice((op,), tuple(shape), op.kind, tuple(cuts))
