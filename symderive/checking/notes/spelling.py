"""An expression of the algebra, in the author's letters."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, count

from sympy import Add, Expr, Symbol
from sympy.printing.latex import LatexPrinter

from symderive.algebra.brackets import Bracket, Delta
from symderive.algebra.functions import NAMES, Comparison, Function, Where
from symderive.algebra.leaves import Entry, Leaf, Position, Size
from symderive.algebra.operators import spell_out
from symderive.algebra.partials import Partial
from symderive.algebra.subscripts import Affine, Index, Subscript
from symderive.algebra.sums import Sum
from symderive.checking.notes.names import EXAMPLE
from symderive.checking.notes.scope import Scope
from symderive.syntax.latex.tokens import Unreadable

_WORDS = {"sigmoid": r"\sigma", "tanh": r"\tanh"}


class Speller(LatexPrinter):
    def __init__(self, scope: Scope, letters: Mapping[Index, str]) -> None:
        super().__init__({"order": "none"})
        self.scope, self.letters = scope, dict(letters)
        self.sizes = {axis.size: name for name, axis in scope.named_sizes.items()}

    def letter(self, index: Index) -> str:
        if index not in self.letters:
            taken = {*self.letters.values(), *self.scope.variables, *self.sizes.values()}
            self.letters[index] = next(
                name for name in chain("ijklmnpqrs", (f"i_{n}" for n in count())) if name not in taken
            )
        return self.letters[index]

    def subscript(self, place: Subscript) -> str:
        """As the author counts: where that is from 1, the subscript and each index in it are 1 more."""
        form = Affine.of(place)
        form += self.scope.first * (1 - sum(form.indices.values()))
        names = ((self.letter(p) if isinstance(p, Index) else self.sizes.get(p, "n"), n) for p, n in form.terms)
        return self._print(Add(*(n * Symbol(name) for name, n in names), form.constant))

    def _leaf(self, leaf: Leaf) -> str:
        if isinstance(leaf, Entry):
            variable = self.scope.variables[leaf.quantity.name]
            if variable.is_stand_in and not variable.line:
                raise Unreadable("it has a function that the document leaves open")
            kinds = variable.stored([""] * len(variable.shape), variable.hidden)
            written = [(kind, self.subscript(place)) for kind, place in zip(kinds, leaf.at, strict=False)]
            own, example = ([text for kind, text in written if kind == wanted] for wanted in ("", EXAMPLE))
            name = variable.name.removesuffix("_{·}")
            name = f"{{{name}}}" if (own and "_" in name) or (example and "^" in name) else name
            below = f"_{{{(',' if any(len(place) > 1 for place in own) else '').join(own)}}}" * bool(own)
            return name + below + "".join(f"^{{({letter})}}" for letter in example if letter != EXAMPLE)
        if isinstance(leaf, Position):
            return f"({self.letter(leaf.index)} - 1)" if self.scope.first else self.letter(leaf.index)
        if isinstance(leaf, Size):
            return self.sizes.get(leaf.name, "n")
        if isinstance(leaf, Bracket):
            first, second = map(self.subscript, leaf.at)
            return (
                rf"\delta_{{{first},{second}}}" if isinstance(leaf, Delta) else rf"\mathbb{{1}}[{first} \ge {second}]"
            )
        if isinstance(leaf, Partial):
            return rf"\frac{{\partial {self._bracketed(leaf.body)}}}{{\partial {self._print(leaf.by)}}}"
        if isinstance(leaf, Sum):
            body, (index,) = leaf.opened(self.letters)
            return rf"\left(\sum_{{{self.letter(index)}}} {self._bracketed(body)}\right)"
        if (plain := spell_out(leaf)) == leaf:
            raise Unreadable("it has an operator with no spelling")
        return rf"\left({self._print(plain)}\right)"

    def _print(self, expr: Expr, **settings: object) -> str:
        return self._leaf(expr) if isinstance(expr, Leaf) else super()._print(expr, **settings)

    def _bracketed(self, expr: Expr) -> str:
        return rf"\left({self._print(expr)}\right)" if expr.is_Add else self._print(expr)

    def _print_Function(self, expr: Expr, exp: str | None = None) -> str:
        parts = [self._print(part) for part in expr.args]
        if not isinstance(expr, Function):
            return super()._print_Function(expr, exp)
        if isinstance(expr, Comparison):
            text = rf"\mathbb{{1}}[{parts[0]} {expr.sign} {parts[1]}]"
        elif isinstance(expr, Where):
            text = rf"\left({self._print(expr.meaning())}\right)"
        else:
            name = NAMES.get(type(expr), type(expr).__name__.lower())
            text = _WORDS.get(name, rf"\operatorname{{{name}}}") + rf"\left({', '.join(parts)}\right)"
        return f"{text}^{{{exp}}}" if exp else text

    def _print_Pow(self, expr: Expr) -> str:
        is_raised = (
            isinstance(expr.base, Entry)
            and expr.exp.is_positive
            and expr.exp.is_Integer
            and "^" in (base := self._print(expr.base))
        )
        return rf"\left({base}\right)^{{{expr.exp}}}" if is_raised else super()._print_Pow(expr)
