"""Running `train` and `predict` on tables that a test makes."""

import csv
import io
import json

import numpy as np
from click.testing import CliRunner

from symderive.cli import main


def as_csv(**columns):
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True))
    return text.getvalue()


def run(*arguments, table=None):
    return CliRunner().invoke(main, [str(one) for one in arguments], input=table, catch_exceptions=False)


def trained(model, table, options=""):
    """The JSON of a run that succeeds, on a table whose target is y."""
    target = [] if "--target" in options else ["--target", "y"]
    result = run("train", model, "-", *target, *options.split(), "--json", table=table)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(model, table, options=""):
    """The message of a run that is refused."""
    target = [] if "--target" in options else ["--target", "y"]
    result = run("train", model, "-", *target, *options.split(), table=table)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def predicted(saved, table):
    """The columns that `predict` writes, and its notes."""
    result = run("predict", saved, "-", table=table)
    assert result.exit_code == 0, result.stderr
    header, *rows = csv.reader(io.StringIO(result.stdout))
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True)), result.stderr


def overlapping(rows=80, seed=0):
    """Two features, and classes 0 and 1 that no line separates."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    return a, b, (a - b + rng.logistic(size=rows) > 0).astype(int)
