"""The singular values of the design: its rank, and coordinates in which it is well conditioned."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from symderive.codegen.blocks import map_blocks, sum_blocks
from symderive.training.optimisers import Array
from symderive.training.optimisers.columns import EPSILON, LONGEST_ROW, Columns
from symderive.training.optimisers.design import Design
from symderive.training.optimisers.sampling import Sample


@dataclass(frozen=True)
class Spectrum:
    """AᵀA / N = V diag(values²) Vᵀ for the design A, without the directions that hold only rounding."""

    values: Array
    vectors: Array  # D × rank; a column of gain 0 has a row of zeros


def decompose(design: Design, columns: Columns, sample: Sample | None) -> Spectrum:
    """By the cheapest way that is accurate: the sample's Gram matrix, that of all rows, or QR."""
    N, D = design.X.shape
    (live,) = design.gain.nonzero()

    def spectrum(values: Array, directions: Array) -> Spectrum:
        vectors = np.zeros((D, len(values)))
        vectors[live] = directions
        return Spectrum(values, vectors)

    for rows in ([sample, None] if sample else [None]) if len(live) < N else []:
        squares, directions = np.linalg.eigh(_gram(design, columns, rows)[live][:, live])
        if not len(live) or squares[0] > 1e-8 * squares[-1]:
            return spectrum(np.sqrt(squares), directions)

    # Eliminating a column of ones takes out what rounding left of the means.
    ones = int(design.centred)

    def part(rows: slice) -> Array:
        A = design.rows(rows)[:, live]
        return _triangle(np.hstack([np.ones((len(A), ones)), A]))

    triangle = reduce(lambda a, b: _triangle(np.vstack([a, b])), map_blocks(part, N, min(8 * D, LONGEST_ROW // 4)))
    _, values, directions = np.linalg.svd(triangle[ones:, ones:] / np.sqrt(N), full_matrices=False)
    # Each value of X was rounded at its own size, which standardising may have magnified.
    rounding = EPSILON * (abs(columns.mean) * design.gain)[live]
    kept = values > 4 * (abs(directions) @ rounding) + min(50 + N, 5000) * EPSILON * values.max(initial=0)
    return spectrum(values[kept], directions[kept].T)


def _triangle(rows: Array) -> Array:
    """R of rows = QR, which has the same Gram matrix."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _gram(design: Design, columns: Columns, sample: Sample | None) -> Array:
    N, D = design.X.shape
    offset = design.centre * design.gain
    if columns.products is not None and design.foldable and abs(offset).max(initial=0) < 100:
        return columns.products * design.gain * design.gain[:, None] - offset * offset[:, None]

    def product(block: slice) -> Array:
        A = design.rows(sample.rows[block] if sample else block)
        if sample:
            A = A * np.sqrt(N * sample.weights[block, None])
        return A.T @ A

    return sum_blocks(product, len(sample.rows) if sample else N, min(8 * D, LONGEST_ROW)) / N


def whiten(spectrum: Spectrum, shrink: Array, penalty: Array) -> tuple[Array, Array]:
    """A basis T for the weights of A·diag(shrink), and the diagonal p of Tᵀ diag(penalty) T.

    The Gram matrix in this basis is diag(1 − p). Of the weights that give the same scores, T spans those of
    least penalty, or of least norm if there is no penalty.
    """
    values, V = spectrum.values, spectrum.vectors
    live = shrink > 0
    level, factor = penalty.max(initial=0), shrink.max(initial=0)
    if (penalty[live] >= level * (1 - 8 * EPSILON)).all() and (shrink[live] >= factor * (1 - 8 * EPSILON)).all():
        total = (values * factor) ** 2 + level
        return V / np.sqrt(total), level / total
    span = np.eye(len(V))[:, live] if len(values) == live.sum() else _span_of_optima(V, shrink, penalty)
    roots = np.sqrt(penalty)[:, None] * span
    inverse = np.linalg.inv(_triangle(np.concatenate([(V * values).T * shrink @ span, roots])))
    roots = roots @ inverse
    shares, rotation = np.linalg.eigh(roots.T @ roots)
    return span @ inverse @ rotation, shares.clip(0, 1)


def _span_of_optima(V: Array, shrink: Array, penalty: Array) -> Array:
    """A space that holds the optimum of any loss: there, penalty · w is a combination of the rows.

    Columns whose penalties lie many powers of ten apart are spanned apart, or rounding in one would drown the other.
    """
    penalty = np.maximum(penalty, 2e-18)  # The data's curvature is about 1, so less than this is lost beside it.
    tiers, parts = np.log10(penalty) // 6, []
    for tier in np.unique(tiers[shrink > 0]):
        members = (tiers == tier) & (shrink > 0)
        directions, sizes, _ = np.linalg.svd(V[members], full_matrices=False)
        parts.append(np.zeros((len(V), (sizes > 1e-9).sum())))
        parts[-1][members] = np.linalg.qr(directions[:, sizes > 1e-9] * (shrink / penalty)[members, None])[0]
    return np.hstack(parts)
