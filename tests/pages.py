"""Derivations for the tests to read. Each is made once."""

import json

import symderive

_MADE = {}


def derived(model, **options):
    key = model, repr(options)
    if key not in _MADE:
        _MADE[key] = symderive.derive(model, **options)
    return _MADE[key]


def page(model, **options):
    """The text, on one line."""
    return " ".join(str(derived(model, **options)).split())


def steps(model, **options):
    sections = json.loads(derived(model, **options).render("json"))["sections"]
    return [step for section in sections for step in section["steps"]]
