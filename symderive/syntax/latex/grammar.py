"""The grammar of one side of an equation. It knows no names, so `f(x)` and `a(1 - a)` both stay runs of factors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from symderive.syntax.latex.chains import COMPARISONS
from symderive.syntax.latex.decoration import GAP, REMARK, ROW
from symderive.syntax.latex.ellipses import listed, without_dots
from symderive.syntax.latex.tokens import GREEK, OPENERS, Tokens, Unreadable, partners, spelled
from symderive.syntax.latex.tree import (
    Big,
    Cases,
    Derivative,
    Dots,
    Factors,
    Fraction,
    Group,
    Node,
    Number,
    Picked,
    Postfix,
    Power,
    Relation,
    Symbol,
    Table,
    Terms,
    letter_of,
    ungrouped,
)

LONGEST_SIDE = 3000  # tokens: about a page
# Words that people type with or without a backslash.
WORDS = """softmax softplus sigmoid logsumexp logit relu tanh sinh cosh sech sqrt sign diag trace log exp det sin cos
    tan sgn max min erf ln tr arctan""".split()  # noqa: SIM905
_LETTERS = {*("\\" + name for name in GREEK), *("\\" + name.title() for name in GREEK), r"\ell", r"\infty"}
_ACCENTS = (r"\hat", r"\bar", r"\tilde", r"\dot", r"\check", r"\mathcal", r"\mathbb")
_TIMES = (r"\cdot", r"\times", r"\odot", r"\otimes", r"\oslash", "*", ".", "/", r"\div", "@")
_BARS = {"|": "|", r"\|": r"\|", r"\lvert": r"\rvert", r"\lVert": r"\rVert"}
_ENDS = ("", "+", "-", r"\rvert", r"\rVert")
_BIG = {r"\sum": "sum", r"\prod": "prod", r"\max": "max", r"\min": "min", r"\Sigma": "sum"}
N = TypeVar("N", bound=Node)


def parse(tokens: Tokens, words: Collection[str] = ()) -> Node:
    """The tree of one side. `words` are the runs of letters that the document uses as one name."""
    if len(tokens) > LONGEST_SIDE:
        raise Unreadable("it is too long. Name its parts")
    try:
        return _Parser(tokens, words).between(0, len(tokens))
    except RecursionError as error:
        raise Unreadable("it is nested too deeply") from error


class _Parser:
    def __init__(self, tokens: Tokens, words: Collection[str]) -> None:
        self.tokens, self.closes = tokens, partners(tokens)
        self.words = sorted({*WORDS, *words}, key=len, reverse=True)
        self.at, self.end, self.bar = 0, len(tokens), ""  # `bar` would close the innermost pair of bars

    def peek(self, ahead: int = 0) -> str:
        while self.at < self.end and (self.tokens[self.at].text in (GAP, ROW, "&") or self.is_remark(self.at)):
            self.at += 1
        return self.tokens[self.at + ahead].text if self.at + ahead < self.end else ""

    def is_remark(self, place: int) -> bool:
        return self.tokens[place].text.startswith(REMARK)

    def skip(self, *texts: str) -> bool:
        found = self.peek() in texts
        self.at += found
        return found

    def since(self, start: int, node: N) -> N:
        return replace(node, span=(start, self.at))

    def stuck(self) -> Unreadable:
        if not (text := self.peek()):
            return Unreadable(
                "something is missing at the end of " + (spelled(self.tokens[: self.end][-8:]) or "a side")
            )
        if text in (*OPENERS, *OPENERS.values(), *_BARS, *_BARS.values()):
            return Unreadable(f"the bracket {text} has no partner")
        return Unreadable(
            f"{text} is not known" + r". If it is a macro, define it with \newcommand" * text[1:].isalpha()
        )

    def cuts(self, start: int, end: int, *separators: str) -> list[tuple[int, int]]:
        """The stretches between these separators, outside all brackets."""
        found, first = [], start
        while start < end:
            text = self.tokens[start].text
            if text in separators or (REMARK in separators and self.is_remark(start)):
                found.append((first, start))
                first = start + 1
            start = self.closes.get(start, start) + 1
        return [*found, (first, end)]

    def between(self, start: int, end: int) -> Node:
        """All that stands between two places."""
        for sign, kind in ((r"\over", self.fraction), (r"\choose", self.binomial)):
            if len(halves := self.cuts(start, end, sign)) == 2:
                return replace(kind(*halves), span=(start, end))
        if len(sides := self.cuts(start, end, *COMPARISONS, r"\in")) > 1:
            signs = tuple(self.tokens[stop].text for _, stop in sides[:-1])
            return Relation(signs, tuple(self.between(*side) for side in sides), span=(start, end))
        saved = self.at, self.end, self.bar
        self.at, self.end, self.bar = start, end, ""
        try:
            node = self.terms()
            if self.peek():
                raise self.stuck()
        finally:
            self.at, self.end, self.bar = saved
        return node

    def argument(self) -> tuple[int, int]:
        """The inside of the next braces, or the next token with its own argument."""
        if not (text := self.peek()):
            raise self.stuck()
        start = self.at
        if text == "{" and self.closes.get(start, self.end) < self.end:
            self.at = self.closes[start] + 1
            return start + 1, self.at - 1
        self.at += 1
        for _ in range(2 if text == r"\frac" else text in (*_ACCENTS, r"\mathrm", r"\mathbf", "-")):
            self.argument()
        if text == "(" and start in self.closes:  # x^(i), as typed in plain text
            self.at = self.closes[start] + 1
        return start, self.at

    def text(self, start: int, end: int) -> str:
        """The tokens between two places, without braces and upright fonts."""
        return "".join(token.text for token in self.tokens[start:end] if token.text not in ("{", "}", r"\mathrm"))

    def terms(self) -> Node:
        signs, terms, start = list[int](), list[Node](), self.at
        while not terms or self.peek() in ("+", "-"):
            sign = 1
            while self.peek() in ("+", "-"):
                sign *= 1 if self.skip("+") or not self.skip("-") else -1
            signs.append(sign)
            terms.append(self.factors())
        return terms[0] if signs == [1] else without_dots(self.since(start, Terms(tuple(signs), tuple(terms))))

    def factors(self) -> Node:
        self.peek()
        signs, factors, start = [""], list[Node](), self.at
        while True:
            negated = self.at if factors and self.skip("-") else None
            factor = self.factor()
            factors.append(factor if negated is None else self.since(negated, Terms((-1,), (factor,))))
            is_open = isinstance(factor, Big | Derivative) and factor.body is None
            if (sign := self.peek()) in _TIMES and self.peek(1):
                self.at += 1
            elif sign in (*_ENDS, self.bar, ".") and not (sign == "-" and is_open):
                self.skip(".")
                break
            signs.append(sign if sign in _TIMES else "")
        return factors[0] if len(factors) == 1 else self.since(start, Factors(tuple(signs), tuple(factors)))

    def factor(self) -> Node:
        self.peek()
        start = self.at
        node = self.atom()
        after: list[Node | str] = []  # powers and transposes, which apply once the subscripts are on
        while (sign := self.peek()) in ("_", "^", "'", "!") or (sign == "{" and self.peek(1) == "}"):
            self.at += 1 + (sign == "{")
            if sign == "_":
                below = self.subscript(*self.argument())
                is_own = isinstance(node, Symbol)
                node = (
                    replace(node, below=node.below + below)
                    if isinstance(node, Symbol)
                    else Picked(node, sum(below, ()))
                )
                node = self.since(start, node) if is_own or not after else node
            elif sign != "{":
                for part in self.superscript(*self.argument()) if sign == "^" else [sign]:
                    if isinstance(node, Symbol) and isinstance(part, Group) and _is_tag(part):
                        node = self.since(start, replace(node, above=(*node.above, part)))
                    elif isinstance(node, Symbol) and part == "'" and not after:
                        node = self.since(start, replace(node, primes=node.primes + 1))
                    else:
                        after.append(part)
        for part in after:
            node = self.since(
                start,
                Postfix(part, node)
                if isinstance(part, str)
                else Power(node, part, r"\odot" in self.text(start, self.at)[-8:]),
            )
        return node

    def subscript(self, start: int, end: int) -> tuple[tuple[Node, ...], ...]:
        parts, found = self.cuts(start, end, ",", ";"), list[tuple[Node, ...]]()
        for part in parts:
            try:
                node = Dots() if self.text(*part) in (":", r"\cdot", "*") else ungrouped(self.between(*part))
            except Unreadable:
                node = Symbol(spelled(self.tokens[slice(*part)]), span=part)
            is_run = isinstance(node, Factors) and not any(node.signs)
            is_multiple = isinstance(node, Factors) and len(parts) > 1 and isinstance(node.factors[0], Number)
            found.append(
                tuple(map(ungrouped, node.factors))
                if isinstance(node, Factors) and is_run and not is_multiple
                else (node,)
            )
        return tuple(found)

    def superscript(self, start: int, end: int) -> list[Node | str]:
        """Tags such as (i) and [l], then a power, a transpose or primes."""
        text = self.text(start, end).replace(r"\mathbf", "")
        if text in ("T", r"\top", "^T", r"^\top"):
            return ["T"]
        if not text.replace(r"\prime", "").replace("'", ""):
            return ["'"] * (text.count(r"\prime") + text.count("'"))
        if text in ("-T", r"-\top"):
            return [Terms((-1,), (Number("1"),)), "T"]
        if text in ("*", "+", "new", "old", "next") or (self.tokens[start].text == r"\mathrm" and text.isalpha()):
            return [Group("", (Symbol(text),))]
        first = self.tokens[start].text
        if first in ("{", "^", r"\odot") and end > start + 1 and (first != "{" or self.closes.get(start) == end - 1):
            return self.superscript(start + 1, end - (first == "{"))
        close = end - 1 if first == "<" and text.endswith(">") else self.closes.get(start) if first != "{" else None
        if close is not None and first != r"\begin":
            tag = Group(
                first, tuple(self.between(*item) for item in self.cuts(start + 1, close, ",")), span=(start, close + 1)
            )
            rest = self.text(close + 1, end).lstrip("^")
            if _is_tag(tag) and (rest in ("", "T", r"\top", "2") or rest[0] in "(["):
                return [tag, *self.superscript(close + 1, end)]
        return [self.between(start, end)]

    def atom(self) -> Node:
        text, start = self.peek(), self.at
        if (found := self.slashed()) is not None:
            return self.since(start, found)
        if text.isdecimal() or (text == "." and self.peek(1).isdecimal()):
            return self.number()
        if word := self.word():
            return (
                self.big(word, start)
                if word in ("max", "min") and self.peek() == "_"
                else self.since(start, Symbol(word))
            )
        self.at += 1
        if text in _BIG and (
            text in (r"\sum", r"\prod") or (self.peek() == "_" and (text != r"\Sigma" or self.is_sum()))
        ):
            return self.big(_BIG[text], start)
        if text in _LETTERS or (len(text) == 1 and text.isalpha()):
            return self.since(start, Symbol(text))
        if text[1:] in WORDS:
            return self.since(start, self.root() if text == r"\sqrt" else Symbol(text[1:]))
        if text in (r"\frac", r"\binom"):
            return self.since(
                start, (self.fraction if text == r"\frac" else self.binomial)(self.argument(), self.argument())
            )
        if text in (*_ACCENTS, r"\mathrm", r"\mathbf", r"\bf"):
            return self.since(start, self.styled(text, *self.argument()))
        if text in (r"\nabla", r"\partial"):
            return self.since(start, self.nabla(text))
        if text == r"\dots":
            return Dots()
        if text in _BARS:
            outer, self.bar = self.bar, _BARS[text]
            inside = self.terms()
            if not self.skip(self.bar):
                raise Unreadable(f"the bar {text} has no partner")
            self.bar = outer
            return self.since(start, Group("|" if text in ("|", r"\lvert") else r"\|", (inside,)))
        if self.closes.get(start, self.end) < self.end:
            self.at = self.closes[start] + 1
            inside = (
                self.environment(start + 1, self.at - 1)
                if text == r"\begin"
                else self.group(text, start + 1, self.at - 1)
            )
            return self.since(start, inside)
        self.at = start
        raise self.stuck()

    def number(self) -> Number:
        start = self.at
        while self.at < self.end and (self.at == start or not self.tokens[self.at].spaced):
            text = self.tokens[self.at].text
            if not (
                text.isdecimal() or (text == "." and self.peek(1).isdecimal() and "." not in self.text(start, self.at))
            ):
                break
            self.at += 1
        return self.since(start, Number(self.text(start, self.at)))

    def word(self) -> str:
        """A known word, typed with no backslash."""
        run = ""
        for token in self.tokens[self.at : min(self.end, self.at + len(self.words[0]))]:
            if len(token.text) > 1 or not token.text.isalpha() or (run and token.spaced):
                break
            run += token.text
        found = next(
            (w for w in self.words if run.startswith(w) or (w in WORDS and len(w) > 3 and run.lower().startswith(w))),
            "",
        )
        self.at += len(found)
        return found

    def styled(self, style: str, start: int, end: int) -> Node:
        name = self.text(start, end).replace("\\_", "_")
        is_word = (
            len(name) > 1
            and name[0].isalpha()
            and name.replace("-", "").replace("_", "", "\\_" in self.text(start, end)).isalnum()
        )
        if is_word and (style == r"\mathrm" or name.lower() in WORDS or name in self.words):
            is_operator = name in ("max", "min") and self.peek() == "_"
            return self.big(name, start) if is_operator else Symbol(name.lower() if name.lower() in WORDS else name)
        inside = self.between(start, end)
        if style == r"\mathrm":
            return inside
        if isinstance(inside, Number) and (style == r"\mathbb" or inside.text in "01"):
            return Symbol(inside.text, bold=True)

        def restyled(node: Node) -> Node:
            if isinstance(node, Symbol):
                return (
                    replace(node, letter=f"{style}{{{node.letter}}}") if style in _ACCENTS else replace(node, bold=True)
                )
            if isinstance(node, Power | Postfix):
                return replace(node, base=restyled(node.base))
            if style in _ACCENTS:
                raise Unreadable(f"{style} stands over more than one letter")
            return node if isinstance(node, Big) else node.mapped(restyled)

        return restyled(ungrouped(inside) if isinstance(inside, Group) and inside.bracket == "{" else inside)

    def root(self) -> Node:
        degree: Node = Number("2")
        if self.peek() == "[" and self.at in self.closes:
            degree, self.at = self.between(self.at + 1, self.closes[self.at]), self.closes[self.at] + 1
        return Power(Group("(", (self.between(*self.argument()),)), Fraction(Number("1"), degree))

    def group(self, bracket: str, start: int, end: int) -> Node:
        if bracket == "{":
            inside = self.between(start, end)
            return Group("{", (inside,)) if isinstance(inside, Terms) else inside
        lone = [bar for bar in ("|", r"\|") if len(self.cuts(start, end, bar)) % 2 == 0]
        items = tuple(self.between(*item) for item in self.cuts(start, end, ",", ";", r"\mid", *lone))
        if bracket in "([" and len(items) == 1 and isinstance(items[0], Table):
            return items[0]
        vector = listed(items) if bracket in "([" else None
        return Table(((vector,),)) if vector else Group(bracket, items)

    def environment(self, start: int, end: int) -> Node:
        kind = self.tokens[start].text
        rows = [row for row in self.cuts(start + 1, end, ROW) if row[0] < row[1]]
        if kind == "cases":
            cut = [[c for c in self.cuts(*row, "&", ",", ";", GAP, REMARK) if self.text(*c).strip(".")] for row in rows]
            conditions = tuple(tuple(ungrouped(self.between(*cell)) for cell in row[1:]) for row in cut if row)
            if (
                not conditions
                or not all(conditions[:-1])
                or not all(isinstance(c, Relation) for c in sum(conditions, ()))
            ):
                raise Unreadable(r"a case is told in words. Give its condition as a formula, such as i \ne j")
            return Cases(tuple(self.between(*row[0]) for row in cut if row), conditions)
        if not (kind.endswith("matrix") or kind == "array") or kind[0] in "vV" or not rows:
            raise Unreadable(f"the environment {kind} is not known")
        cells = [tuple(self.between(*cell) for cell in self.cuts(*row, "&")) for row in rows]
        lines = [Dots() if set(row) == {Dots()} else listed(row) or Table((row,)) for row in cells]
        if Dots() in lines:
            column = listed([row[0] if len(row) == 1 else line for row, line in zip(cells, lines, strict=True)])
            assert column is not None
            return column
        return Table(((lines[0],),)) if isinstance(lines[0], Big) and len(lines) == 1 else Table(tuple(cells))

    def binomial(self, above: tuple[int, int], below: tuple[int, int]) -> Node:
        n, k = self.between(*above), self.between(*below)
        return Fraction(Postfix("!", n), Factors(("", ""), (Postfix("!", k), Postfix("!", Terms((1, -1), (n, k))))))

    def differential(self, place: int) -> int:
        """The place after the ∂ or d that stands here, or 0."""
        texts = [token.text for token in self.tokens[place : min(place + 4, self.end)]]
        for spelling in (
            [r"\partial"],
            ["d"],
            [r"\delta"],
            [r"\mathrm", "d"],
            [r"\mathrm", "{", "d", "}"],
            ["{", "d", "}"],
        ):
            if texts[: len(spelling)] == spelling:
                return place + len(spelling)
        return 0

    def fraction(self, above: tuple[int, int], below: tuple[int, int]) -> Node:
        above, below = self.unbraced(*above), self.unbraced(*below)
        top, bottom = self.differential(above[0]), self.differential(below[0])
        sign = self.text(above[0], top) if top else ""
        is_name = sign != r"\partial" and bottom < below[1] and self.tokens[bottom].text in ("_", "^", "+", "-")
        if not top or not bottom or bottom >= below[1] or sign != self.text(below[0], bottom) or is_name:
            return Fraction(self.between(*above), self.between(*below))
        order = 1
        if top < above[1] and self.tokens[top].text == "^":
            saved, self.at = self.at, top + 1
            digits = self.text(*self.argument())
            top, self.at, order = self.at, saved, {"2": 2, "3": 3, "": 1, "1": 1}.get(digits, 0)
        starts = [
            bottom,
            *(after for p in range(bottom + 1, below[1]) if (after := self.same_sign(p, below[0], bottom))),
        ]
        ends = [*(after - (bottom - below[0]) for after in starts[1:]), below[1]]
        by = [self.between(*part) for part in zip(starts, ends, strict=True)]
        if order > len(by) == 1 and isinstance(by[0], Power) and by[0].exponent == Number(str(order)):
            by = [by[0].base] * order
        if order != len(by) and order != 1:
            raise Unreadable("the order of this derivative is not plain")
        body = self.between(top, above[1]) if top < above[1] else None
        return Derivative("d" if sign == "d" else r"\partial", tuple(by), body)

    def same_sign(self, place: int, start: int, end: int) -> int:
        """The place after a repeat of the sign between `start` and `end`, if one stands here outside all braces."""
        is_inside = any(
            end <= opening < place < self.closes[opening] for opening in range(end, place) if opening in self.closes
        )
        is_script = self.tokens[place - 1].text in ("_", "^")
        repeats = [t.text for t in self.tokens[place : place + end - start]] == [t.text for t in self.tokens[start:end]]
        return place + end - start if repeats and not is_inside and not is_script else 0

    def unbraced(self, start: int, end: int) -> tuple[int, int]:
        while start < end and self.tokens[start].text == "{" and self.closes.get(start) == end - 1:
            start, end = start + 1, end - 1
        return start, end

    def slashed(self) -> Node | None:
        """∂a/∂b on one line."""
        start, after = self.at, self.differential(self.at)
        if not after or self.peek() == r"\delta" or self.text(after, after + 1) == "_":
            return None
        (_, slash), *rest = self.cuts(after, self.end, "/", "+", "-", r"\cdot", r"\times", r"\odot", "*")
        if not rest or self.tokens[slash].text != "/" or not self.differential(slash + 1):
            return None
        self.at = slash + 1
        for _ in range(1 + (self.text(after, after + 2) == "^2" or self.text(after, after + 4)[:2] == "^2")):
            if following := self.differential(self.at):
                self.at = following
                self.factor()
        return self.fraction((start, slash), (slash + 1, self.at))

    def nabla(self, sign: str) -> Node:
        by: list[Node | None] = [None]
        order = 1
        while (script := self.peek()) in ("_", "^"):
            self.at += 1
            place = self.argument()
            if script == "_":
                node = self.between(*place)
                by = list(node.factors) if isinstance(node, Factors) and len(set(node.factors)) == 1 else [node]
            elif self.text(*place) != "2":
                raise Unreadable("the order of this derivative is not plain")
            else:
                order = 2
        if sign == r"\partial" and by == [None]:
            raise Unreadable(r"\partial stands with no variable below it")
        return Derivative(sign, tuple(by * order if len(by) == 1 else by))

    def is_sum(self) -> bool:
        """Whether the \\Sigma just read has limits."""
        return self.peek(1) == "{" and "=" in self.text(self.at, self.closes.get(self.at + 1, self.at))

    def big(self, word: str, start: int) -> Big:
        node = Big(word)
        while (script := self.peek()) in ("_", "^"):
            self.at += 1
            place = self.unbraced(*self.argument())
            if script == "^":
                high = self.between(*place) if place[0] < place[1] else None
                node = replace(node, high=high.sides[-1] if isinstance(high, Relation) else high)
                continue
            for part in self.cuts(*place, ",", ";", ":", "|", r"\mid", ROW, REMARK):
                node = _limited(node, ungrouped(self.between(*part))) if part[0] < part[1] else node
        return self.since(start, node)


def _is_tag(group: Group) -> bool:
    """Whether a bracketed superscript is an example, a step or a layer, and not a power such as (1 − y) or (−1)."""
    item = group.items[0]
    if isinstance(item, Terms):
        return item.signs[0] == 1 and letter_of(item.terms[0]) is not None and item.terms[0].letter[-1] in "tlLkinTmj"  # type: ignore[attr-defined]
    return len(group.items) == 1 and (group.bracket != "(" or isinstance(item, Number) or letter_of(item) is not None)


def _limited(big: Big, part: Node) -> Big:
    """With one more part of its subscript: a letter, `i = 1`, `i ∈ S`, `1 ≤ i ≤ n` or a condition."""
    if not isinstance(part, Relation):
        letters = [letter_of(node) for node in (part.factors if isinstance(part, Factors) else [part])]
        if None in letters:
            raise Unreadable("the index of this sum is not a letter")
        return replace(big, letters=(*big.letters, *filter(None, letters)))
    first = letter_of(part.sides[0])
    if part.signs == (r"\le", r"\le") and (middle := letter_of(part.sides[1])):
        return replace(big, letters=(*big.letters, middle), low=part.sides[0], high=part.sides[2])
    if first and first not in big.letters and (not big.letters or part.signs[0] in ("=", r"\in")):
        big = replace(big, letters=(*big.letters, first))
        if part.signs == ("=",) and big.low is None:
            return replace(big, low=part.sides[1])
        if part.signs == (r"\in",):
            return replace(big, among=part.sides[1])
        if part.signs == ("=",) and part.sides[1] == big.low:
            return big
    return replace(big, conditions=(*big.conditions, part))
