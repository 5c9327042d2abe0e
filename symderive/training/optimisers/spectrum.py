"""The singular values of the design: its rank, and coordinates in which it is well conditioned."""

from dataclasses import dataclass

import numpy as np

from symderive.codegen.blocks import map_blocks
from symderive.training.optimisers import Array, Rows
from symderive.training.optimisers.columns import EPSILON, Columns
from symderive.training.optimisers.design import Design
from symderive.training.optimisers.sampling import Sample

# A block's product is a whole matrix, which pays only if the block has many rows.
LONGEST_ROW = 2048


@dataclass(frozen=True)
class Spectrum:
    """AᵀA / N = V diag(values²) Vᵀ for the design A, without the directions that hold only rounding."""

    values: Array
    vectors: Array  # D × rank; a column of gain 0 has a row of zeros


def decompose(design: Design, columns: Columns, sample: Sample | None) -> Spectrum:
    """By the cheapest way that is accurate: the sample's Gram matrix, that of all rows, or QR."""
    N, D = design.X.shape
    live = np.flatnonzero(design.gain)

    def spectrum(values: Array, directions: Array) -> Spectrum:
        vectors = np.zeros((D, len(values)))
        vectors[live] = directions
        return Spectrum(values, vectors)

    for rows in ([sample, None] if sample else [None]) if len(live) < N else []:
        squares, directions = np.linalg.eigh(_gram(design, rows)[np.ix_(live, live)])
        if not len(live) or squares[0] > 1e-8 * squares[-1]:
            return spectrum(np.sqrt(squares), directions)

    triangle = np.empty((0, len(live)))
    for part in map_blocks(
        lambda rows: _triangle(design.rows(rows)[:, live]), N, min(8 * D, LONGEST_ROW // 4)
    ):
        triangle = _triangle(np.vstack([triangle, part]))
    _, values, directions = np.linalg.svd(triangle / np.sqrt(N), full_matrices=False)
    # Each value of X was rounded at its own size, which standardising may have magnified.
    rounding = EPSILON * (abs(columns.mean) * design.gain)[live]
    kept = values > 4 * (abs(directions) @ rounding) + 50 * EPSILON * values[0]
    return spectrum(values[kept], directions[kept].T)


def _triangle(rows: Array) -> Array:
    """Fewer rows with the same Gram matrix."""
    return np.linalg.qr(rows, mode="r") if len(rows) > rows.shape[1] else rows


def _gram(design: Design, sample: Sample | None) -> Array:
    N, D = design.X.shape
    offset = design.centre * design.gain
    fold = not sample and design.foldable and abs(offset).max(initial=0) < 10

    def product(block: slice) -> Array:
        rows: Rows = sample.rows[block] if sample else block
        A = np.asarray(design.X[rows], float) if fold else design.rows(rows)
        if sample:
            A = A * np.sqrt(N * sample.weights[block, None])
        return A.T @ A

    gram = sum(map_blocks(product, len(sample.rows) if sample else N, min(8 * D, LONGEST_ROW))) / np.float64(
        N
    )
    return gram * np.outer(design.gain, design.gain) - np.outer(offset, offset) if fold else gram


def whiten(spectrum: Spectrum, shrink: Array, penalty: Array) -> tuple[Array, Array]:
    """A basis T for the weights of A·diag(shrink), and the diagonal p of Tᵀ diag(penalty) T.

    The Gram matrix in this basis is diag(1 − p). Of the weights that give the same scores, T spans those of
    least penalty, or of least norm if there is no penalty.
    """
    values, V = spectrum.values, spectrum.vectors
    live = shrink > 0
    if not len(values) or all(np.ptp(part[live]) <= 8 * EPSILON * part.max() for part in (penalty, shrink)):
        level = penalty[live].max(initial=0)
        total = (values * shrink.max(initial=0)) ** 2 + level
        return V / np.sqrt(total), level / total
    span = np.eye(len(V))[:, live] if len(values) == live.sum() else None
    if span is None:
        # At the optimum, penalty · w is a combination of the rows.
        span = np.linalg.qr(V * (shrink / np.maximum(penalty, 1e-10 * penalty.max()))[:, None])[0]
    roots = np.sqrt(penalty)[:, None] * span
    R = np.linalg.qr(np.vstack([(V * values).T * shrink @ span, roots]), mode="r")
    inverse = np.linalg.inv(R)
    roots = roots @ inverse
    shares, rotation = np.linalg.eigh(roots.T @ roots)
    return span @ inverse @ rotation, shares.clip(0, 1)
