"""Judging every `=` of a document, each against the side before it."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from symderive.calculus.judge import Proved
from symderive.checking.notes.arrays import layout
from symderive.checking.notes.courses import in_notation
from symderive.checking.notes.glossary import Link
from symderive.checking.notes.inputs import SYMMETRY
from symderive.checking.notes.outline import Outline
from symderive.checking.notes.patterns import has_derivative, head_of
from symderive.checking.notes.readings import Fork, Kind, Reading
from symderive.checking.notes.repairs import SIGNS
from symderive.checking.notes.report import Entry, NotesReport, Step, Verdict
from symderive.checking.notes.roles import is_zero
from symderive.checking.notes.statements import Statement
from symderive.checking.notes.teaching import Lesson, example_of, explained, repaired, repairs_of
from symderive.checking.notes.trials import NEVER, Trial, Trials
from symderive.errors import Option, SymderiveError
from symderive.story.notation import NotationLike
from symderive.syntax.latex.documents import Document, read_document
from symderive.syntax.latex.tokens import spelled
from symderive.syntax.latex.tree import Derivative, Group, Node
from symderive.syntax.loading import load
from symderive.syntax.model import Model


@dataclass
class Outcome:
    """A step, or else why its `=` is not one. `trial` is the reading that it rests on."""

    step: Step | None
    role: str = ""
    trial: Trial | None = None


def verify_notes(
    path: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] | Model | None = None,
    notation: NotationLike | None = None,
    hint: bool = False,
    seed: int = 0,
) -> NotesReport:
    """Judge every `=` of a .tex, .md or .ipynb file. `hint` withholds the answers.

    With `model`, names come from it, written in the `notation` that `derive` was given.
    """
    document, names = read_document(Path(path)), None if model is None else load(model)
    if notation is not None:
        if names is None:
            raise SymderiveError(f"a notation renames what a model has, so it needs {Option('model')}")
        document, names = in_notation(document, names, notation)
    report = Proofreader(document, names, seed).report()
    return report.hinted() if hint else report


class Proofreader:
    def __init__(self, document: Document, model: Model | None = None, seed: int = 0) -> None:
        self.outline = Outline(document, model)
        self.trials = Trials(self.outline, seed)
        self.outcomes: dict[Link, Outcome] = {}

    def report(self) -> NotesReport:
        outline = self.outline
        for link in outline.links():
            self.outcomes[link] = Outcome(None, outline.roles[link]) if link in outline.roles else self._judged(link)
        self._keep_to_habits()
        steps = [self._inherited(link, outcome) for link, outcome in self.outcomes.items() if outcome.step]
        assumptions = {
            s: None
            for o in self.outcomes.values()
            if o.trial and o.step and o.step.verdict != "unread"
            for s in o.trial.reading.assumptions
        }
        if outline.layers.letters - {"L"}:
            assumptions[f"Any layer is checked as layer {outline.layer} of {outline.depth}."] = None
        defined = {d.statement.place: d for found in outline.definitions.values() for d in found}
        definitions = [_entry(outline.statements[place], "", defined[place]) for place in sorted(defined)]
        skipped = [_entry(link.statement, outcome.role) for link, outcome in self.outcomes.items() if outcome.role]
        skipped += [
            _entry(s, "no equation")
            for s in outline.statements
            if not s.signs and s.chain.formula.displayed and s.chain.follows is None
        ]
        skipped += [Entry(0, text, "an included file") for text in outline.document.unopened]
        return NotesReport(
            outline.document.name,
            tuple(steps),
            tuple(definitions),
            tuple(assumptions),
            tuple(sorted(dict.fromkeys(skipped), key=lambda entry: entry.line)),
        )

    def _judged(self, link: Link) -> Outcome:
        statement, at = link
        left, right = statement.sides[at : at + 2]
        if left.node is None or right.node is None:
            is_aside = not statement.chain.formula.displayed and not any(
                has_derivative(side.node) for side in statement.sides
            )
            fault = left.fault or right.fault
            return Outcome(None, f"not read: {fault}") if is_aside else Outcome(_step(link, "unread", fault))
        trial, tried = self.trials.best(statement, at, left.node, right.node)
        if isinstance(trial.evidence, Proved) and trial.holds:
            return Outcome(_step(link, "right", "Proved for all sizes", check="proved"), trial=trial)
        if trial.holds:
            return Outcome(_step(link, "right", "Equal at every point tried", check="numeric"), trial=trial)
        if role := self._claims_nothing(link, trial):
            return Outcome(None, role)
        caught = next((other for other in tried if other.equation and other.fault and not other.found), None)
        lesson = repaired(self.trials, link, trial, repairs_of(self.trials, link))
        if at == 0 and self._is_redefinition(link, trial, lesson):
            head = head_of(left.node)
            assert head is not None
            self.outline.define(head, right, statement)
            return Outcome(None)
        if not trial.equation:
            is_slip = lesson and trial.reading.misfit
            return (
                self._wrong(link, trial, lesson, f"The shapes do not fit: {trial.fault}")
                if is_slip and lesson
                else Outcome(_step(link, "unread", trial.fault))
            )
        is_strained = not tried[0].equation and any(
            fork.kind is Kind.SHAPE and not any(fork in habit for habit in self.trials.habits)
            for fork in trial.reading.changes
        )
        doubt = trial.equation.doubt or next(iter(trial.equation.scope.guesses), tried[0].fault * is_strained)
        if not lesson and self._may_go_on(link):
            return Outcome(
                _step(link, "unread", "what follows its right side may belong to it. Join the two with a sign")
            )
        if caught and self._is_excuse(caught, link, lesson):
            return Outcome(_step(link, "unread", caught.fault))
        if not trial.found or (doubt and not (lesson and not trial.equation.doubt)):
            return Outcome(_step(link, "unread", doubt or trial.fault))
        clash = trial.equation.scope.clash
        reason = (
            "The shapes fit only if {} = {}, and even then the sides differ".format(*clash)
            if clash
            else "The two sides differ"
        )
        return self._wrong(link, trial, lesson or explained(self.trials, trial), reason)

    def _may_go_on(self, link: Link) -> bool:
        """Whether a formula with no relation stands after this step in its display."""
        after = self.outline.statements[link.statement.place + 1 : link.statement.place + 2]
        loose = (s for s in after if s.chain.formula is link.statement.chain.formula and not s.signs)
        return link.at == len(link.statement.signs) - 1 and any(len(s.sides[0].tokens) > 4 for s in loose)

    def _is_excuse(self, caught: Trial, link: Link, lesson: Lesson | None) -> bool:
        """Whether a reading that passes, but that the formulas do not bear out, may be what the words say."""
        topics = {fork.topic for fork in caught.reading.changes}
        if SYMMETRY in topics:
            assert caught.equation is not None
            return self.outline.declared.symmetry is None and not (caught.equation.scope.clash or lesson)
        return caught.fault != NEVER and not (caught.equation and caught.equation.scope.clash and lesson)

    def _wrong(self, link: Link, trial: Trial, lesson: Lesson, reason: str) -> Outcome:
        step = _step(link, "wrong", reason, counterexample=example_of(self.trials, trial), **lesson._asdict())
        return Outcome(step, trial=trial)

    def _claims_nothing(self, link: Link, trial: Trial) -> str:
        """Why an `=` that is no identity was not meant as one."""
        statement, at = link
        left, right = (side.node for side in statement.sides[at : at + 2])
        is_last = at == len(statement.signs) - 1
        if (is_zero(right) and is_last and not self._is_case(link)) or (is_zero(left) and at == 0):
            return "set to zero"
        if at == 0 and not has_derivative(left) and not head_of(left) and statement.place in self.outline.solving:
            return "an equation to solve"
        if at == 0 and self.outline.is_estimate([left, right]) and not isinstance(left, Derivative):
            return "an equation to solve"
        moving = [self._variables(side, statement) for side in (left, right)]
        is_open = at == 0 and is_last and not (head_of(left) or has_derivative(left) or has_derivative(right))
        if is_open and moving[0] != moving[1] and not all(moving) and self.outline.names.families([right]):
            return "an equation to solve"
        is_fact = (
            self.outline.names.families([left]) <= self.outline.declared.distributions
            and not has_derivative(left)
            and not head_of(left)
        )
        return (
            "a fact about the data"
            if is_fact and self.outline.names.families([left]) and not self.outline.names.families([right])
            else ""
        )

    def _variables(self, node: Node | None, statement: Statement) -> set[str]:
        """The inputs that a side rests on, of those that something has been differentiated by."""
        outline, keys = self.outline, self.outline.names.families([node])
        used = keys.union(*(outline.inputs(key, statement.place) for key in keys)) - outline.definitions.keys()
        return {key for key in used if outline.variables.get(key, statement.place) < statement.place}

    def _is_case(self, link: Link) -> bool:
        """Whether a zero is the value of a derivative that nobody would set to zero, since it is of no loss."""
        first = link.statement.sides[0].node
        keys = (
            self.outline.names.families([first.body])
            if isinstance(first, Derivative) and head_of(first.body)
            else set()
        )
        return any(self.outline.is_used(key) for key in keys)

    def _is_redefinition(self, link: Link, trial: Trial, lesson: Lesson | None) -> bool:
        """Whether a name that was defined before is given another meaning."""
        statement, outline = link.statement, self.outline
        head = head_of(statement.sides[0].node)
        if head is None or head.symbol.primes or (head.symbol.letter == "d" and head.parameters):
            return False
        if outline.key(head.symbol) in outline.borrowed:
            return False
        old = outline.definition(outline.key(head.symbol, head.parameters), statement.place)
        if old is None:
            return (
                not lesson
                and head.parameters is not None
                and head.symbol.letter not in ("log", "exp", "tanh", "tr", "det")
            )
        if has_derivative(old.body.node) and not has_derivative(statement.sides[1].node):
            return False
        if lesson and (lesson.hint == SIGNS or old.statement.section == statement.section):
            return False
        known = outline.inputs(old.key, statement.place) | outline.declared.sizes | {old.key}
        has_news = any(
            name not in known
            and name not in outline.declared.views
            and len(name) < 12
            and not name.startswith(r"\mathrm")
            for name in outline.names.families([statement.sides[1].node]) - {"e"}
        )
        is_spent = any(
            old.statement.place < s.place < statement.place
            and any(map(has_derivative, (side.node for side in s.sides)))
            for s in outline.statements
        )
        return (
            has_news
            or (
                old.statement.section < statement.section
                and (is_spent or len(statement.signs) == 1 or not trial.equation)
            )
            or (is_spent and not trial.equation)
            or statement.signs[0] == ":="
        )

    def _keep_to_habits(self) -> None:
        """Bar each unusual reading that other steps contradict, and judge again the steps that needed it."""
        needing = defaultdict(list)
        right = {link: o.trial for link, o in self.outcomes.items() if o.step and o.step.verdict == "right" and o.trial}
        for link, trial in right.items():
            for fork, option in trial.reading.changes.items():
                if fork.kind is not Kind.LOCAL and fork in trial.reading.met and not self._holds(link, trial, fork, 0):
                    needing[fork, option].append(link)
        for (fork, option), links in needing.items():
            others = [
                link
                for link, trial in right.items()
                if fork in trial.reading.met and link not in links and self._shares(link, links[0])
            ]
            against = sum(not self._holds(link, right[link], fork, option) for link in others)
            is_lone = fork == layout(0) and len(links) == 1 and not self.outline.declared.says("numerator|zähler|分子")
            if against >= len(links) or is_lone:
                self.trials.barred.add((fork, option))
                self.outcomes |= {link: self._judged(link) for link in links}

    def _shares(self, first: Link, second: Link) -> bool:
        """Whether two steps belong to one problem, with no name defined anew between them."""
        start, end = sorted((first.statement.place, second.statement.place))
        return not any(
            start < d.statement.place <= end for found in self.outline.definitions.values() for d in found[1:]
        )

    def _holds(self, link: Link, trial: Trial, fork: Fork, option: int) -> bool:
        left, right = (side.node for side in link.statement.sides[link.at : link.at + 2])
        assert left is not None and right is not None
        return self.trials.under(Reading(trial.reading.changes | {fork: option}), *link, left, right).holds

    def _inherited(self, link: Link, outcome: Outcome) -> Step:
        """The step, saying so if it only jumps back to the truth, or only reuses an earlier wrong result."""
        step, trial = outcome.step, outcome.trial
        assert step is not None
        left, right = (side.node for side in link.statement.sides[link.at : link.at + 2])
        if step.verdict != "wrong" or trial is None or left is None or right is None:
            return step
        first = link.statement.sides[0].node
        is_after_slip = any(
            (before := self.outcomes[Link(link.statement, at)].step) and before.verdict == "wrong"
            for at in range(link.at)
        )
        if first and is_after_slip and self.trials.best(link.statement, 0, first, right)[0].holds:
            words = "This is the true result, but it does not follow from the side before it, which is wrong."
            return replace(step, diagnosis=words, hint="It does not follow from the side before it.", correction=None)
        earlier = [
            (other, o.step)
            for other, o in self.outcomes.items()
            if o.step and o.step.verdict == "wrong" and other.statement.place < link.statement.place
        ]
        for other, slip in reversed(earlier[-8:]):
            name, result = other.statement.sides[0].node, other.statement.sides[-1].node
            if (
                name
                and result
                and (taken := _taken(left, name, result)) != left
                and self.trials.best(*link, taken, right)[0].holds
            ):
                words = f"It only reuses the wrong result of line {slip.line}."
                return replace(step, diagnosis=words, hint=words, inherited_from=slip.line, correction=None)
        return step


def _taken(node: Node, name: Node, result: Node) -> Node:
    return node.substituted(name, Group("(", (result,)))


def _step(link: Link, verdict: Verdict, reason: str, **more: Any) -> Step:
    sign, (left, right) = link.statement.chain.relations[link.at], link.statement.sides[link.at : link.at + 2]
    reason = f"Not read: {reason}." if verdict == "unread" else f"{reason}."
    return Step(
        sign.line,
        left.text,
        right.text,
        verdict,
        reason,
        file=sign.source.name,
        tex=(spelled(left.tokens), spelled(right.tokens)),
        **more,
    )


def _entry(statement: Statement, reason: str, definition: object = None) -> Entry:
    sides = statement.sides[:2] if definition else statement.sides
    signs = [*[*statement.signs, ""][: len(sides) - 1], ""]
    text, tex = (
        " ".join(f"{part} {sign}" for part, sign in zip(parts, signs, strict=True)).strip()
        for parts in ([s.text for s in sides], [spelled(s.tokens) for s in sides])
    )
    return Entry(statement.line, text, reason, tex)
