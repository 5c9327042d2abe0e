"""Choosing how a page writes a line: on whole arrays where that has one reading, and otherwise entry by entry."""

from __future__ import annotations

from sympy import Expr

from symderive.algebra.leaves import Entry
from symderive.algebra.subscripts import Index, axes, indices_in
from symderive.story.formulas import shown_parts
from symderive.story.page import Page
from symderive.syntax import shapes
from symderive.syntax.tree import Along, Binary, Call, Compare, Formula, Label, Pick, Table
from symderive.syntax.views import best_line


def reads_well(formula: Formula) -> bool:
    """Whether the notation of vectors and matrices can say all that a formula does."""
    for part in shown_parts(formula):
        if isinstance(part, Along):
            rank = len(part.operand.shape)
            reduces = len(part.shape) < rank or part.keepdims
            if part.axes != shapes.usual_axes(part.function, rank) and (rank > 2 or not reduces):
                return False
        many_axes = isinstance(part, Binary | Call | Compare) and len(part.shape) > 2
        if many_axes and any(each.shape not in ((), part.shape) for each in part.parts):
            return False
        if isinstance(part, Table) or (isinstance(part, Label) and part.shape):
            return False
        if isinstance(part, Pick) and None in part.subscripts:
            return False
    return True


def array_line(page: Page, entry: Entry, expr: Expr) -> tuple[Formula, Formula] | None:
    """The sides of `entry = expr` with fewer subscripts, if that reads well. The page takes its letters."""
    work, quantity = page.work, entry.quantity
    if entry.at == axes(quantity.shape):
        by_step = (quantity.wrt or quantity) in work.forward.recurrent
        line = best_line(quantity, expr, work.letters, page.facts, by_step=by_step)
        is_product = not quantity.shape and any(isinstance(p, Binary) and p.op == "@" for p in line.right.walk())
        return page.sides(line) if reads_well(line.right) and (line.right.shape or is_product) else None
    count = 1 + max(place for place, subscript in enumerate(entry.at) if not isinstance(subscript, Index))
    page.about(*entry.at[:count])
    rest = entry.at[count:]
    left, right = (page.array(each, rest) if indices_in(rest) else None for each in (entry, expr))
    return (left, right) if left and right and reads_well(right) else None


def best_sides(page: Page, entry: Entry, expr: Expr) -> tuple[Formula, Formula]:
    """The sides of `entry = expr`, on whole arrays or else entry by entry."""
    if sides := array_line(page, entry, expr):
        return sides
    page.about(*entry.at)
    return page.show(entry), page.show(expr)
