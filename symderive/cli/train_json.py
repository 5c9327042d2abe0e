"""`symderive train --json`."""

from collections.abc import Mapping
from typing import Any

from symderive.cli.options import print_json
from symderive.training.metrics import Metrics
from symderive.training.saving import jsonable
from symderive.training.study import Study


def show_json(study: Study) -> None:
    """Print strict JSON: a figure that is not finite is null."""
    fit = study.fit
    candidates = [
        {
            "degree": candidate.fit.degree,
            "l2": candidate.fit.l2,
            "converged": candidate.fit.converged,
            "metrics": _figures(candidate.metrics),
            "verdict": candidate.verdict or None,
        }
        for candidate in study.candidates
    ]
    result = {
        "params": {name: jsonable(value) for name, value in fit.params.items()},
        "features": fit.features,
        "classes": fit.classes,
        "objective": fit.objective,
        "converged": fit.converged,
        "optimizer": fit.optimizer,
        "l2": fit.l2,
        "degree": fit.degree,
        "rows": study.rows,
        "metrics": _figures(study.metrics),
        "candidates": candidates,
        "notes": fit.notes,
    }
    print_json(result)


def _figures(metrics: Mapping[str, Metrics]) -> dict[str, dict[str, Any]]:
    return {
        part: {name: jsonable(value) for name, value in measured.figures().items()}
        for part, measured in metrics.items()
    }
