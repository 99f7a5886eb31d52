"""Mixtures of multivariate t distributions, fitted to weighted particles and used as proposals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaln

from occuprior.arrays import Array, log_sum
from occuprior.inference.weights import normalised

MOST_COMPONENTS = 16


def light_tails(size: int) -> float:
    """Degrees of freedom whose tails cost little efficiency in this many dimensions."""
    return 4.0 + 3 * size


def times(matrices: Array, part: Array, vectors: Array, dense: int) -> Array:
    """Multiply each row by the matrix of its component, which is diagonal past `dense`."""
    out = np.empty_like(vectors)
    for k, matrix in enumerate(matrices):
        rows = vectors[part == k]
        product = rows[:, :dense] @ matrix[:dense]
        if dense < len(matrix):
            product[:, :dense] += rows[:, dense:] @ matrix[dense:, :dense]
            product[:, dense:] += rows[:, dense:] * matrix.diagonal()[dense:]
        out[part == k] = product
    return out


@dataclass(frozen=True)
class Mixture:
    """Each array has a first axis of components; `roots` are Cholesky factors of their scales."""

    shares: Array
    centres: Array
    roots: Array
    freedom: Array

    @classmethod
    def blend(cls, *parts: tuple[float, Self]) -> Self:
        """Join mixtures in the given proportions."""
        shares = np.concatenate([share * part.shares for share, part in parts])
        rest = zip(*((part.centres, part.roots, part.freedom) for _, part in parts), strict=True)
        return cls(shares / shares.sum(), *map(np.concatenate, rest))

    def widened(self, factor: float, freedom: float) -> Self:
        tails = np.full(len(self.shares), freedom)
        return type(self)(self.shares, self.centres, factor * self.roots, tails)

    def marginal(self, size: int) -> Self:
        """Return the mixture of the first `size` coordinates."""
        roots = self.roots[:, :size, :size]
        return type(self)(self.shares, self.centres[:, :size], roots, self.freedom)

    @cached_property
    def _whitener(self) -> tuple[Array, Array, Array]:
        size, nu = self.centres.shape[1], self.freedom
        inverse = np.linalg.inv(self.roots)
        constant = gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
        constant += np.log(self.shares) - np.log(self.roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        inverse /= np.sqrt(nu)[:, None, None]
        return inverse, inverse @ self.centres[..., None], constant[:, None]

    def log_parts(self, points: Array) -> Array:
        """Return log(share × density), a row for each component."""
        inverse, shift, constant = self._whitener
        parts = np.empty((len(self.shares), len(points)))
        chunk = max(64, 40_000 // (1 + self.centres.size))  # stays in the cache
        for start in range(0, len(points), chunk):
            z = inverse @ np.ascontiguousarray(points[start : start + chunk].T)
            z -= shift
            np.einsum("kdn,kdn->kn", z, z, out=parts[:, start : start + chunk])
        parts += 1
        return constant - (self.freedom[:, None] + points.shape[1]) / 2 * np.log(parts)

    def logpdf(self, points: Array) -> Array:
        return log_sum(self.log_parts(points))

    def choose(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw the component that each point came from; return `log_parts` too."""
        parts = self.log_parts(points)
        ends = np.cumsum(np.exp(parts - parts.max(axis=0)), axis=0)
        return (ends[:-1] < rng.random(len(points)) * ends[-1]).sum(axis=0), parts

    def pcn_step(
        self, points: Array, stride: Array, moving: slice, dense: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Make a reversible step that keeps the mixture; return the old log density too.

        It is a preconditioned Crank–Nicolson step (Cotter et al. 2013, Stat Sci 28:424) of the
        `moving` coordinates within a t component; later ones follow. If none moves, each point is
        instead carried to the same place in a component drawn afresh, which needs equal degrees of
        freedom.
        """
        part, parts = self.choose(points, rng)
        nu, inverse = self.freedom[part], self._whitener[0]
        z = times(inverse.mT, part, points - self.centres[part], dense) * np.sqrt(nu)[:, None]
        spread = (nu + np.einsum("nd,nd->n", z, z)) / rng.chisquare(nu + z.shape[1])
        noise = np.sqrt(spread)[:, None] * rng.standard_normal(z[:, moving].shape)
        z[:, moving] = np.sqrt(1 - stride**2) * z[:, moving] + stride * noise
        if not noise.size:
            part = rng.choice(len(self.shares), len(points), p=self.shares)
        return self.centres[part] + times(self.roots.mT, part, z, dense), log_sum(parts)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(size, self.shares)
        nu = np.repeat(self.freedom, counts)
        points = rng.standard_normal((size, self.centres.shape[1]))
        points *= np.sqrt(nu / rng.chisquare(nu))[:, None]
        for centre, root, end, count in zip(
            self.centres, self.roots, np.cumsum(counts), counts, strict=True
        ):
            points[end - count : end] = points[end - count : end] @ root.T + centre
        return points[rng.permutation(size)]


def _seeds(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Assign each point to the nearest of `count` k-means++ seeds; a row for each seed."""
    distances, chance = [], weights
    squares = np.einsum("nd,nd->n", points, points)
    for _ in range(count):
        ends = np.cumsum(chance)
        seed = min(np.searchsorted(ends, rng.random() * ends[-1]), len(ends) - 1)
        distances.append(np.abs(squares - 2 * (points @ points[seed]) + squares[seed]))
        chance = weights * np.min(distances, axis=0)
    return np.equal.outer(np.arange(count), np.argmin(distances, axis=0)).astype(float)


def fit_mixture(
    points: Array,
    weights: Array,
    size: float,
    dense: int,
    rng: np.random.Generator,
) -> Mixture:
    """Fit by a few steps of EM, with as many components as an effective `size` supports.

    The first `dense` coordinates are those in which the posterior may fall into parts.
    """
    dimension = points.shape[1]
    each = 2 * dense * (dense + 3) + 4 * (dimension - dense) + 20
    count = int(np.clip(size / each, 1, min(3 * dense, MOST_COMPONENTS)))
    mean = weights @ points
    spread = np.sqrt(weights @ (points - mean) ** 2) + 1e-12
    z = (points - mean) / spread
    membership = np.ones((1, len(z)))
    if count > 1:
        head = z[:, :dense]
        membership = _seeds(points[:, :dense] - mean[:dense], weights, count, rng)
        ones = np.column_stack([head, np.ones(len(z))])
        features = (ones[:, :, None] * ones[:, None, :]).reshape(len(z), -1)
        for _ in range(8):
            sums = ((membership * weights) @ features).reshape(-1, dense + 1, dense + 1)
            sums = sums[sums[:, -1, -1] * size > 1.5]
            shares = sums[:, -1, -1]
            centres, scales = _moments(sums, size, dense)
            # The log density is linear in the features.
            lift = np.concatenate(
                [np.tile(np.eye(dense), (len(sums), 1, 1)), -centres[..., None]], 2
            )
            quadratic = -0.5 * lift.mT @ np.linalg.solve(scales, lift)
            quadratic[:, -1, -1] += np.log(shares) - 0.5 * np.linalg.slogdet(scales)[1]
            membership = normalised(quadratic.reshape(len(sums), -1) @ features.T)
    ones = np.column_stack([z, np.ones(len(z))])
    sums = np.array([(ones.T * row) @ ones for row in membership * weights])
    sums = sums[sums[:, -1, -1] > 1e-9]
    centres, scales = _moments(sums, size, dense)
    shares = sums[:, -1, -1] + 0.1 / len(sums)  # small parts are the ones that get underrated
    return Mixture(
        shares / shares.sum(),
        mean + spread * centres,
        spread[:, None] * np.linalg.cholesky(scales),
        np.full(len(shares), light_tails(dimension)),
    )


def fit_evenly(points: Array, worth: float, dense: int, rng: np.random.Generator) -> Mixture:
    """Fit to equally weighted points, each of which has this `worth` in independent ones."""
    weights = np.full(len(points), 1 / len(points))
    return fit_mixture(points, weights, worth * len(points), dense, rng)


def _moments(sums: Array, size: float, dense: int) -> tuple[Array, Array]:
    """Return means and covariances, widened as far as their few particles leave them in doubt."""
    shares = sums[:, -1:, -1:]
    centres = sums[:, :-1, -1:] / shares
    scales = sums[:, :-1, :-1] / shares - centres @ centres.mT
    count, eye = shares * size, np.eye(scales.shape[1])
    if dense > 12:  # many noisy correlations do more harm than none
        scales *= 1 - np.minimum(1, (3 * dense / count) ** 2) * (1 - eye)
    scales *= 1 + 2 / np.sqrt(np.maximum(count, 1) * len(eye))
    # Only a component of very few particles borrows much from the whole, or thin cones would blur.
    overall = sums.sum(axis=0)[:-1, :-1] + 1e-6 * eye
    scales += (np.minimum(1, 2 * dense / count) ** 4 / 4 + 1e-8) * overall
    if dense < len(eye):  # random intercepts are close to independent, given all the rest
        link, effects = scales[:, :dense, dense:], scales[:, dense:, dense:]
        explained = link.mT @ np.linalg.solve(scales[:, :dense, :dense], link)
        effects[:] = explained + (effects - explained) * eye[dense:, dense:]
    return centres[..., 0], scales
