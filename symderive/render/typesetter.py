"""The conventions of written mathematics that every format shares: brackets, transposes, products."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from symderive.algebra.quantities import Quantity
from symderive.render.boxes import EMPTY, Binds, Box, around, row
from symderive.story.names import LETTERED, Notation, Spelled
from symderive.story.records import relation, words
from symderive.syntax.old import formula as build
from symderive.syntax.old.formula import REDUCTIONS, Formula

SIGNS = {">": ">", ">=": "≥", "<": "<", "<=": "≤", "==": "=", "!=": "≠"}
WORDED = {"maximum": "max", "minimum": "min", "logdet": "log det", "trace": "tr", "lgamma": "log Γ", "relu": "ReLU"}

Factor = tuple[Formula, bool]  # an operand of a matrix product, and whether it is transposed


class Typesetter(ABC):
    """Sets formulas as boxes. Nothing that cannot be broken is wider than `widest`."""

    def __init__(self, notation: Notation, widest: float) -> None:
        self.notation, self.widest = notation, widest
        self._boxes: dict[int, tuple[Formula, Box]] = {}

    @abstractmethod
    def symbol(self, name: Spelled, bold: bool = False, subscripts: Sequence[str] = ()) -> Box: ...

    @abstractmethod
    def mark(self, text: str) -> Box:
        """A sign, a separator or a fixed symbol, given in Unicode. A space is the gap between factors."""

    @abstractmethod
    def upright(self, text: str, function: bool = False) -> Box: ...

    @abstractmethod
    def fenced(self, box: Box, fences: str = "()") -> Box: ...

    @abstractmethod
    def raised(self, base: Box, exponent: Box) -> Box: ...

    @abstractmethod
    def lowered(self, base: Box, below: Sequence[str] | Box) -> Box: ...

    @abstractmethod
    def matrix(self, rows: list[list[Box]]) -> Box: ...

    def stacked(self, op: str, *boxes: Box) -> Box | None:
        """A fraction ("/"), a root ("sqrt") or "cases" in two dimensions, where the format has that."""
        return None

    def set(self, formula: Formula) -> Box:
        # A part is often set more than once, to see which layout fits. Hashing a formula would walk all of it.
        if id(formula) not in self._boxes:
            self._boxes[id(formula)] = formula, self._set(formula)
        return self._boxes[id(formula)][1]

    def _set(self, formula: Formula) -> Box:
        args = formula.args
        match formula.op:
            case "name":
                return self._quantity(formula.value)
            case "entry":
                return self._quantity(*formula.value)
            case "size":
                return self.symbol(self.notation.spell(formula.value))
            case "number":
                return self._number(formula.value)
            case "pi":
                return self.symbol(Spelled("π"))
            case "words":
                return self.upright(formula.value) if formula.value.isascii() else self.mark(formula.value)
            case "delta":
                return self.symbol(Spelled("δ"), subscripts=formula.value)
            case "+" | "-":
                right = around(self.mark(formula.op.replace("-", "−")), self._within(args[1], Binds.OPEN))
                return row([self._within(args[0], Binds.SUM), right], Binds.SUM)
            case "neg":
                return around(self.mark("neg"), self._within(args[0], Binds.OPEN), binds=Binds.NEGATION)
            case "*":
                return self._times(*args)
            case "/":
                return self._over(*args)
            case "**":
                exponent = around(self.mark("⊙") if args[0].shape else EMPTY, self.set(args[1]))
                return self._power(self._within(args[0], Binds.ATOM), exponent)
            case "@" if unsigned := _without_minus(formula):
                return self.set(build.apply("neg", unsigned))
            case "@" | "outer" | "T":
                return self._matrix_product(_factors(formula))
            case op if op in SIGNS:
                return self.set(relation(args[0], SIGNS[op], args[1]))
        return self._display(formula) or self._function(formula)

    def sides(self, formula: Formula) -> tuple[Box, Box]:
        """What stands left of a line's first relation, and all the rest."""
        first, *others = formula.args if formula.op == "beside" else [formula]
        if first.op != "relation":
            return EMPTY, self.set(formula)
        rest = row(self._related(first), Binds.RELATION)
        return self.set(first.args[0]), self._joined([rest, *map(self.set, others)], "beside")

    def _display(self, formula: Formula) -> Box | None:
        """The operations that only a derivation has."""
        args = formula.args
        match formula.op:
            case "relation":
                return row([self.set(args[0]), *self._related(formula)], Binds.RELATION)
            case "beside":
                return self._joined([*map(self.set, args)], "beside")
            case "list":
                return self._listed(args, formula.value)
            case "call":
                return around(self.set(args[0]), self._listed(args[1:]))
            case "at":
                return self.lowered(self._within(args[0], Binds.ATOM), formula.value)
            case "over":
                function, below = formula.value
                head = self.lowered(self.mark(function), self.set(below) if isinstance(below, Formula) else [below])
                return around(around(head, self.mark(" ")), self._within(args[0], Binds.OPEN), binds=Binds.OPEN)
            case "partial":
                return self._partial(*(self._within(arg, Binds.ATOM) for arg in args), outer=bool(args[-1].shape))
            case "space":
                base = self.set(args[0]) if args else self.mark("ℝ")
                sizes = [self.set(build.size(size)) for size in formula.value]
                return self.raised(base, self._joined(sizes, "×")) if sizes else base
            case "matrix":
                boxes, columns = [*map(self.set, args)], formula.value
                rows = [boxes[start : start + columns] for start in range(0, len(boxes), columns)]
                matrix, listed = self.matrix(rows), self._joined([self._joined(each, ",") for each in rows], ";")
                return matrix if matrix.width <= self.widest * 1.25 else self.fenced(listed, "[]")
            case "cases":
                return self._cases(args)
        return None

    def _function(self, formula: Formula) -> Box:
        op, args = formula.op, formula.args
        match op, args:
            case "eye", _:
                return self.symbol(Spelled("I"), bold=True)
            case "ones", _:
                return self.symbol(Spelled("1"), bold=True)
            case "where", (condition, then, otherwise):
                if (then, otherwise) == (build.number(1), build.number(0)):
                    return around(self.mark("𝕀"), self.fenced(self.set(condition), "[]"))
                if not condition.shape:
                    return self._cases((then, condition, otherwise, words("otherwise")))
            case "inv", (matrix,):
                return self._power(self._within(matrix, Binds.ATOM), self.set(build.apply("neg", build.number(1))))
            case (("abs" | "norm"), (operand,)) if op == "abs" or len(formula.value) == len(operand.shape):
                return self.fenced(self.set(operand), "||" if op == "abs" else "‖‖")
            case "sqrt", (operand,):
                return self._fitting("sqrt", self.set(operand)) or around(
                    self.mark("√"), self._within(operand, Binds.ATOM), binds=Binds.POWER
                )
            case "exp", (operand,):
                exponent = self.set(operand)
                if not operand.shape and not exponent.tall and (power := self._fitting("exp", exponent)):
                    return power
            case "log", (operand,) if operand.op in ("name", "entry", "number", "call"):
                return around(around(self.upright(op, True), self.mark(" ")), self.set(operand), binds=Binds.OPEN)
            case (("log1p" | "expm1"), (operand,)):
                one = build.number(1)
                plain = (
                    build.apply("log", build.apply("+", one, operand)),
                    build.apply("-", build.apply("exp", operand), one),
                )
                return self.set(plain[op == "expm1"])
            case "polygamma", (order, operand):
                return around(
                    self.raised(self.symbol(Spelled("ψ")), self.fenced(self.set(order))), self._listed([operand])
                )
        if op in REDUCTIONS and len(formula.value) < len(args[0].shape):
            op = f"{'row' if formula.value == (1,) else 'col'}{op}"
        lettered = op in LETTERED and op not in self.notation.as_typed
        head = self.symbol(Spelled(LETTERED[op])) if lettered else self.upright(WORDED.get(op, op), True)
        return around(head, self._listed(args))

    def _quantity(self, quantity: Quantity, subscripts: Sequence[str] | None = None) -> Box:
        of = quantity.derivative and quantity.derivative.by[0]
        if of and quantity.role == "adjoint":
            return self._partial(self.symbol(self.notation.spell("loss")), self._quantity(of, subscripts))
        name = self.notation.spell(quantity.name)
        box = self.symbol(name, bold=subscripts is None and bool(quantity.shape), subscripts=subscripts or ())
        return around(box, self.fenced(self._quantity(of))) if of else box

    def _number(self, digits: str) -> Box:
        mantissa, _, exponent = digits.partition("e")
        if not exponent:
            return self.mark(digits.removesuffix(".0").replace("-", "−"))
        power = self._power(self.mark("10"), self._number(str(int(exponent))))
        return power if mantissa == "1" else row([self.mark(mantissa), self.mark("·"), power], Binds.ENTRYWISE)

    def _partial(self, of: Box, *by: Box, outer: bool = False) -> Box:
        d, two = self.mark("∂"), self.mark("2")
        if len(by) == 2 and outer:
            by = by[0], self._power(by[1], self.mark("ᵀ"))
        below = [around(d, self._power(by[0], two))] if by[1:] == by[:1] else [around(d, each) for each in by]
        above, under = around(self.raised(d, two) if len(by) == 2 else d, of), self._joined(below, " ")
        return self._fitting("/", above, under) or around(above, self.mark("/"), under, Binds.OPEN)

    def _times(self, left: Formula, right: Formula) -> Box:
        if unsigned := _without_minus(left):
            return self.set(build.apply("neg", Formula("*", (unsigned, right), left.shape or right.shape)))
        if left.shape and right.shape:
            first, second = (self._factor(side, Binds.ENTRYWISE, side.op in ("@", "outer")) for side in (left, right))
            return row([first, around(self.mark("⊙"), second)], Binds.ENTRYWISE)
        first, second = (self._factor(side, Binds.SUM, side.op == "@" and not side.shape) for side in (left, right))
        return self._juxtaposed(first, second, dot=_starts_with_digit(right))

    def _factor(self, formula: Formula, binds: Binds, is_other_product: bool) -> Box:
        """Where two kinds of product meet, brackets say which comes first."""
        return self.fenced(self.set(formula)) if is_other_product else self._within(formula, binds)

    def _juxtaposed(self, first: Box, second: Box, dot: bool = False) -> Box:
        first = first if first.binds >= Binds.PRODUCT else self.fenced(first)
        second = second if second.binds >= Binds.OPEN else self.fenced(second)
        return row([first, around(self.mark("·" if dot else " "), second)], min(second.binds, Binds.PRODUCT))

    def _over(self, top: Formula, bottom: Formula) -> Box:
        if unsigned := _without_minus(top):
            return self.set(build.apply("neg", Formula("/", (unsigned, bottom), top.shape or bottom.shape)))
        above, below, one = self.set(top), self.set(bottom), self.mark("1")
        # A plain divisor of something long stands in front of it, as in ½(ŷ − y)².
        in_front = (
            not bottom.shape and not below.tall and (above.tall or ((top.shape or bottom.op == "number") and top.args))
        )
        stacked = None if in_front else self._fitting("/", above, below)
        if stacked is None and (factor := self._fitting("/", one, below)) and not bottom.shape:
            return self._juxtaposed(factor, above, dot=_starts_with_digit(top))
        if stacked is None and top.op == "over":
            return self._juxtaposed(self.set(build.apply("/", build.number(1), bottom)), above)
        slash = around(self.mark("/"), self._within(bottom, Binds.POWER))
        return stacked or row([self._within(top, Binds.PRODUCT), slash], Binds.OPEN)

    def _power(self, base: Box, exponent: Box) -> Box:
        if exponent.width > self.widest:
            return around(self.upright("pow", True), self.fenced(self._joined([base, exponent], ",")))
        return replace(self.raised(base, exponent), binds=Binds.POWER)

    def _matrix_product(self, factors: Sequence[Factor]) -> Box:
        boxes = [
            self._power(self._within(operand, Binds.ATOM), self.mark("ᵀ"))
            if turned
            else self._within(operand, Binds.PRODUCT)
            for operand, turned in factors
        ]
        return boxes[0] if len(boxes) == 1 else replace(self._joined(boxes, " "), binds=Binds.PRODUCT)

    def _cases(self, args: Sequence[Formula]) -> Box:
        values = [self.set(value) for value in args[::2]]
        tests = [
            self.set(test)
            if test.op == "words"
            else around(around(self.upright("if"), self.mark("gap")), self.set(test))
            for test in args[1::2]
        ]
        cases = [
            row([value, around(self.mark("gap"), test)], Binds.ATOM) for value, test in zip(values, tests, strict=True)
        ]
        return self._fitting("cases", *values, *tests) or self.fenced(self._joined(cases, ";"), "{}")

    def _related(self, formula: Formula) -> list[Box]:
        return [
            around(self.mark(sign), self.set(side)) for sign, side in zip(formula.value, formula.args[1:], strict=True)
        ]

    def _listed(self, items: Sequence[Formula], fences: str = "()") -> Box:
        return self.fenced(self._joined([*map(self.set, items)], ","), fences)

    def _joined(self, boxes: Sequence[Box], separator: str) -> Box:
        ended = [around(EMPTY, box, self.mark(separator)) for box in boxes[:-1]]
        return row([*ended, boxes[-1]], Binds.RELATION) if ended else boxes[0]

    def _within(self, formula: Formula, binds: Binds) -> Box:
        box = self.set(formula)
        return box if box.binds >= binds else self.fenced(box)

    def _fitting(self, op: str, *boxes: Box) -> Box | None:
        box = self.stacked(op, *boxes)
        return box if box and box.width <= self.widest else None


def _factors(formula: Formula) -> list[Factor]:
    """A product's operands in a row, with vectors as columns: u @ v is uᵀv, and v @ A is Aᵀv."""
    match formula.op, formula.args:
        case "T", (matrix,):
            return [(matrix, True)]
        case "outer", (left, right):
            return [*_factors(left), (right, True)]
        case "@", (left, right) if len(left.shape) == 2:
            return _factors(left) + _factors(right)
        case "@", (left, right) if len(right.shape) == 2:
            return _turned(_factors(right)) + _factors(left)
        case "@", (left, right):
            return _turned(_factors(left)) + _factors(right)
    return [(formula, False)]


def _turned(factors: list[Factor]) -> list[Factor]:
    return [(operand, not turned) for operand, turned in reversed(factors)]


def _without_minus(formula: Formula) -> Formula | None:
    """A product that starts with a minus sign, without it."""
    if formula.op in ("*", "/", "@") and (first := _without_minus(formula.args[0])):
        return replace(formula, args=(first, formula.args[1]))
    return formula.args[0] if formula.op == "neg" else None


def _starts_with_digit(formula: Formula) -> bool:
    return formula.op == "number" or (formula.op in ("*", "**", "/") and _starts_with_digit(formula.args[0]))
