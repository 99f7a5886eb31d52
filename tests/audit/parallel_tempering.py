"""A slow reference sampler that shares no code and no method with the package.

It is non-reversible parallel tempering (Syed et al. 2022, J R Stat Soc B 84:321) on the
coefficients as they stand, in rounds of doubling length. Each round is tuned by the one before, so
within a round it is plain Metropolis sampling.
"""

import time
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import stats
from scipy.cluster.vq import kmeans2
from scipy.special import expit

FAMILIES = ("normal", "student_t", "logistic", "laplace", "uniform")
FREEDOM = 6.0  # of the t distributions that the coldest chain jumps to
ARCHIVE = 3000  # states remembered at each temperature

jit = njit(cache=True, fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")


class Problem(NamedTuple):
    """A single-season model with independent priors that are symmetric about 0."""

    x: np.ndarray  # (term, site), the intercept first
    w: np.ndarray  # (visit, term, site), the intercept first
    y: np.ndarray  # (visit, site): +1 for a detection, −1 for a miss, 0 for no visit
    family: np.ndarray  # positions in FAMILIES
    scale: np.ndarray
    freedom: np.ndarray

    def prior_draws(self, size, rng):
        standard = [
            [stats.norm(), stats.t(df), stats.logistic(), stats.laplace(), stats.uniform(-1, 2)][f]
            for f, df in zip(self.family, self.freedom, strict=True)
        ]
        return np.column_stack([prior.rvs(size, rng) for prior in standard]) * self.scale

    def columns(self):
        """Return each submodel's design, with a row for each site or visit made."""
        return self.x.T, self.w.transpose(0, 2, 1)[self.y != 0]

    def quantities(self, draws):
        """Return the coefficients, then mean ψ and mean p."""
        blocks = np.split(draws, [len(self.x)], axis=1)
        means = [
            np.concatenate(
                [expit(part @ design.T).mean(axis=1) for part in np.array_split(block, 40)]
            )
            for block, design in zip(blocks, self.columns(), strict=True)
        ]
        return np.column_stack([draws, *means])


@jit
def _tail(x):
    """Return exp(−|x|) to 1e-9 by a series and squaring, which the compiler can vectorise."""
    t = -min(abs(x), 40.0) / 64
    e = 1 + t / 5 * (1 + t / 6 * (1 + t / 7 * (1 + t / 8 * (1 + t / 9))))
    e = 1 + t * (1 + t / 2 * (1 + t / 3 * (1 + t / 4 * e)))
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return e * e


@jit
def _logits(design, point, first, out):
    out[:] = 0
    for term in range(len(design)):
        coefficient = point[first + term]
        for i in range(len(out)):
            out[i] += coefficient * design[term, i]


@jit
def _if_occupied(problem, point, out, logits, product):
    """Write log P(history | occupied) of each site."""
    w, y = problem.w, problem.y
    out[:] = 0
    product[:] = 1
    for visit in range(len(w)):
        _logits(w[visit], point, len(problem.x), logits)
        for i in range(len(out)):
            out[i] += min(y[visit, i] * logits[i], 0.0)
            product[i] *= 1 + abs(y[visit, i]) * _tail(logits[i])
    for i in range(len(out)):
        out[i] -= np.log(product[i])


@jit
def _log_likelihood(problem, point, if_occupied, seen, logits):
    _logits(problem.x, point, 0, logits)
    total = 0.0
    for start in range(0, len(logits), 500):
        above, below = 1.0, 1.0
        for i in range(np.uint64(start), np.uint64(min(start + 500, len(logits)))):
            odds = logits[i] + if_occupied[i]
            total += seen[i] * odds + (1 - seen[i]) * max(odds, 0.0) - max(logits[i], 0.0)
            above *= 1 + (1 - seen[i]) * _tail(odds)
            below *= 1 + _tail(logits[i])
        total += np.log(above / below)
    return total


@jit
def _log_prior(problem, point):
    total = 0.0
    for j in range(len(point)):
        z, family, df = abs(point[j]) / problem.scale[j], problem.family[j], problem.freedom[j]
        if family == 0:
            total -= z * z / 2
        elif family == 1:
            total -= (df + 1) / 2 * np.log1p(z * z / df)
        elif family == 2:
            total -= z + 2 * np.log1p(np.exp(-z))
        elif family == 3:
            total -= z
        elif z > 1:
            return -np.inf
    return total


@jit
def _log_radius(point, gram):
    """Return the log of the typical size of the logits."""
    total = 1.0
    for i in range(len(point)):
        for j in range(len(point)):
            total += point[i] * gram[i, j] * point[j]
    return np.log(total) / 2


@jit
def _log_jump_density(point, jumps):
    shares, centres, _, inverses = jumps
    total, size = 0.0, len(point)
    for k in range(len(shares)):
        squares, height = 0.0, shares[k]
        for i in range(size):
            z = 0.0
            for j in range(i + 1):
                z += inverses[k, i, j] * (point[j] - centres[k, j])
            squares += z * z
            height *= inverses[k, i, i]
        total += height * (1 + squares / FREEDOM) ** (-(FREEDOM + size) / 2)
    return np.log(total)


@jit
def _jump(old, new, jumps, rng):
    shares, centres, roots, _ = jumps
    k = min(np.searchsorted(np.cumsum(shares), rng.random()), len(shares) - 1)
    spread = np.sqrt(FREEDOM / rng.chisquare(FREEDOM))
    new[:] = centres[k]
    for j in range(len(new)):
        z = spread * rng.standard_normal()
        for i in range(j, len(new)):
            new[i] += roots[k, i, j] * z
    return _log_jump_density(old, jumps) - _log_jump_density(new, jumps)


@jit
def _difference_move(old, new, first, last, archive, radii, gram, rng):
    """Step by the difference of two remembered states whose logits are of like size."""
    low = _log_radius(old, gram) - 2 * rng.random()
    start, stop = np.searchsorted(radii, low), np.searchsorted(radii, low + 2)
    if stop - start < 2:
        return -np.inf
    a, b = (
        start + int(rng.random() * (stop - start)),
        start + int(rng.random() * (stop - start)),
    )
    length = 2 / np.sqrt(last - first) * np.exp(-3 * rng.random() ** 2)
    for j in range(first, last):
        new[j] += length * (archive[a, j] - archive[b, j])
    return 0.0 if low <= _log_radius(new, gram) <= low + 2 else -np.inf


@jit
def _propose(problem, old, new, first, last, archive, radii, gram, rng):
    """Change the coefficients from `first` to `last`; return the log Hastings ratio."""
    choice, j = rng.random(), first + int(rng.random() * (last - first))
    log_factor = rng.standard_normal() * np.exp(rng.uniform(-2.5, 1.2))
    if choice < 0.5:
        return _difference_move(old, new, first, last, archive, radii, gram, rng)
    if choice < 0.62:
        new[first:last] *= np.exp(log_factor)
        return (last - first) * log_factor
    if choice < 0.76:
        new[j] *= np.exp(log_factor) * (-1 if rng.random() < 0.1 else 1)
        return log_factor
    width, unit = np.log(2 * problem.scale[j]), np.log(0.2 / np.sqrt(gram[j, j]))
    step = rng.standard_normal() * np.exp(rng.uniform(min(unit, width - 1), width))
    new[j] += step
    if j > first and choice < 0.88:  # pivot about the covariate's mean
        new[first] -= step * gram[first, j]
    return 0.0


@jit
def _round(problem, states, powers, sweeps, cold, memory, gram, jumps, fresh, rng):
    """Return thinned states by temperature, the coldest chain, and the swaps' rejection rates."""
    archives, radii = memory
    levels, size = states.shape
    split, sites = problem.x.shape
    seen = (problem.y > 0).sum(axis=0).clip(0, 1).astype(np.float64)
    cached, trial = np.empty((levels, sites)), np.empty(sites)
    logits, product, new = np.empty(sites), np.empty(sites), np.empty(size)
    log_prior, log_likelihood = np.empty(levels), np.empty(levels)
    for r in range(levels):
        _if_occupied(problem, states[r], cached[r], logits, product)
        log_likelihood[r] = _log_likelihood(problem, states[r], cached[r], seen, logits)
        log_prior[r] = _log_prior(problem, states[r])
    replica, rejected = np.arange(levels), np.zeros(levels - 1)
    kept, chain = np.empty((levels, ARCHIVE, size)), np.empty((sweeps, size))
    for sweep in range(sweeps):
        for level in range(levels):
            r, coldest = replica[level], level == levels - 1
            old = states[r]
            for move in range(cold if coldest else 1 if level == 0 else 3):
                new[:] = old
                choice = rng.random()
                first, last = (0, split) if choice < 0.7 else (split, size)
                if level == 0:
                    new[:] = fresh[int(rng.random() * len(fresh))]
                    last, hastings = size, np.inf
                elif coldest and move % 5 == 4 and len(jumps[0]):
                    last, hastings = size, _jump(old, new, jumps, rng)
                elif choice > 0.9:
                    hastings = _difference_move(
                        old, new, 0, size, archives[level], radii[level], gram, rng
                    )
                else:
                    hastings = _propose(
                        problem, old, new, first, last, archives[level], radii[level], gram, rng
                    )
                prior = _log_prior(problem, new)
                room = hastings + prior - log_prior[r] + rng.standard_exponential()
                if not room > powers[level] * log_likelihood[r]:  # even L = 1 would not do
                    continue
                if last == size:
                    _if_occupied(problem, new, trial, logits, product)
                histories = trial if last == size else cached[r]
                value = _log_likelihood(problem, new, histories, seen, logits)
                if room + powers[level] * (value - log_likelihood[r]) > 0:
                    old[:], log_prior[r], log_likelihood[r] = new, prior, value
                    if last == size:
                        cached[r] = trial
            kept[level, sweep * ARCHIVE // sweeps : (sweep + 1) * ARCHIVE // sweeps] = old
        chain[sweep] = states[replica[-1]]
        for level in range(levels - 1):
            a, b = replica[level], replica[level + 1]
            gain = (powers[level + 1] - powers[level]) * (log_likelihood[a] - log_likelihood[b])
            rejected[level] += 1 - np.exp(min(gain, 0.0))
            if level % 2 == sweep % 2 and gain > -rng.standard_exponential():
                replica[level], replica[level + 1] = b, a
    states[:] = states[replica]
    return kept, chain, rejected / sweeps


def _log_radii(points, gram):
    return np.log1p(np.einsum("...i,ij,...j->...", points, gram, points)) / 2


def _jumps(chain, gram, rng):
    """Cover the chain with t distributions, one on each k-means cluster of each band of radii."""
    chain, size = np.unique(chain[:: 1 + len(chain) // 12_000], axis=0), chain.shape[1]
    band, clusters = np.floor(_log_radii(chain, gram)), []
    for points in (chain[band == value] for value in np.unique(band)):
        if len(points) > 5 * size and points.std(axis=0).all():
            count = min(1 + len(points) // (20 * size + 4 * size**2), 8)
            scaled = points / points.std(axis=0)
            seeds = scaled[rng.choice(len(points), count, replace=False)]
            labels = kmeans2(scaled, seeds, 5, minit="matrix", missing="warn")[1]
            clusters += [points[labels == k] for k in range(count)]
    clusters = [c for c in clusters if all(len(set(column)) > 2 * size for column in c.T)]
    shares = np.array([len(cluster) ** 0.7 for cluster in clusters])
    scales = [np.cov(c.T) + 1e-9 * np.diag(c.var(axis=0)) for c in clusters]
    roots = np.linalg.cholesky(np.reshape(scales, (-1, size, size)))
    centres = np.reshape([cluster.mean(axis=0) for cluster in clusters], (-1, size))
    return shares / shares.sum(), centres, roots, np.linalg.inv(roots)


def _jumps_to_all(chain, earlier, kept, gram, rng):
    """Cover hotter and earlier chains too: a deep, narrow mode has no other way out or back in."""
    groups = chain, earlier, *np.array_split(kept[len(kept) // 4 :, ::10], 2)
    cold, *others = (_jumps(np.vstack(points), gram, rng) for points in groups)
    shares, *rest = map(np.concatenate, zip(cold, *others, strict=True))
    shares[: len(cold[0])] *= 6
    return shares / shares.sum(), *rest


def _ladder(powers, rejected):
    """Space the temperatures so that each swap is rejected about 30% of the time."""
    barrier = np.concatenate([[0], np.cumsum(rejected + 1e-3)])
    levels = int(np.clip(barrier[-1] / 0.3, 6, 60))
    steps = np.linspace(0, barrier[-1], levels)
    return np.maximum(np.sinh(np.interp(steps, barrier, np.arcsinh(powers * 1e9))) / 1e9, 0)


def rounds(problem, seed):
    """Yield the coldest chain of each round, for ever, with the seconds spent so far."""
    rng, start = np.random.default_rng(seed), time.process_time()
    designs, size = problem.columns(), len(problem.scale)
    gram = np.zeros((size, size))
    for block, design in zip(np.split(np.arange(size), [len(problem.x)]), designs, strict=True):
        gram[np.ix_(block, block)] = design.T @ design / len(design)
    fresh = problem.prior_draws(200_000, rng)
    powers = np.concatenate([[0], np.geomspace(1e-7, 1, 30)])
    kept = np.tile(fresh[:ARCHIVE], (len(powers), 1, 1))
    # The cold chains start at small logits, which the prior's draws are slow to reach.
    states = fresh[: len(powers)].copy()
    states[-10:] /= np.maximum(1, np.abs(states[-10:]) * np.sqrt(np.diag(gram)) * size)
    jumps, sweeps, earlier = _jumps(fresh[:2], gram, rng), 100, []
    while True:
        radii = _log_radii(kept, gram)
        order = np.argsort(radii, axis=1)
        memory = np.take_along_axis(kept, order[..., None], 1), np.take_along_axis(radii, order, 1)
        kept, chain, rejected = _round(
            problem, states, powers, sweeps, len(powers) + 2 * size, memory, gram, jumps, fresh, rng
        )
        yield chain, time.process_time() - start
        ladder = _ladder(powers, rejected)
        ladder[-1] = 1
        nearest = np.abs(np.log(np.divide.outer(ladder + 1e-12, powers + 1e-12))).argmin(axis=1)
        powers, states, kept = ladder, states[nearest], kept[nearest]
        earlier.append(chain[:: 1 + sweeps // 500])
        jumps, sweeps = _jumps_to_all(chain, earlier, kept, gram, rng), 2 * sweeps
