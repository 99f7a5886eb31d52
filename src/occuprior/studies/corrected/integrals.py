"""The posterior of two groups' true occupancy, by nested quadrature over logit ψ and logit p."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import log_expit

from occuprior.arrays import Array
from occuprior.comparison.binomial import CONFLICT_FACTOR, CONFLICT_LEVEL, Pair
from occuprior.comparison.posterior import JointPosterior
from occuprior.comparison.quadrature import (
    Panels,
    Rows,
    beta_landmarks,
    integrate,
    landmarks,
    log_integrals,
)
from occuprior.priors import Beta, Prior
from occuprior.priors.special import log_kernel

type Curve = Callable[[Array], Array]  # a log likelihood as a function of one logit


@dataclass(frozen=True)
class Histories:
    """What the likelihood of MacKenzie et al. (2002) needs to know of a group, with one ψ and p."""

    seen: int  # sites with a detection
    detections: int
    misses: int  # visits without a detection at those sites
    unseen: dict[int, int]  # other sites, counted by their number of visits

    @classmethod
    def of(cls, y: Array) -> "Histories":
        """Summarise histories (site, visit) of 0, 1 and NaN."""
        visits, hits = (~np.isnan(y)).sum(axis=1), (y == 1).sum(axis=1)
        lengths, sites = np.unique(visits[(hits == 0) & (visits > 0)], return_counts=True)
        unseen = dict(zip(lengths.tolist(), sites.tolist(), strict=True))
        return cls(
            int((hits > 0).sum()), int(hits.sum()), int((visits - hits) @ (hits > 0)), unseen
        )

    @property
    def sites(self) -> int:
        """The number of sites that were visited."""
        return self.seen + sum(self.unseen.values())

    def psi_part(self, x: Array) -> Array:
        """Return the terms of the log likelihood that hold ψ alone."""
        return self.seen * log_expit(x)

    def p_part(self, y: Array) -> Array:
        """Return the terms that hold p alone."""
        return log_kernel(y, self.detections, self.misses)

    def joint_part(self, x: Array, y: Array) -> Array:
        """Return the terms of sites with no detection: absent, or present and always missed."""
        absent, present, miss = log_expit(-x), log_expit(x), log_expit(-y)
        total = np.zeros(np.broadcast_shapes(x.shape, y.shape))
        for visits, sites in self.unseen.items():
            total += sites * np.logaddexp(absent, present + visits * miss)
        return total

    def psi_marks(self, prior: Prior) -> Array:
        """Return logits near which the posterior of ψ may have features."""
        return _marks(prior, self.seen, self.sites - self.seen)

    def p_marks(self, prior: Prior) -> Array:
        """Return logits near which the posterior of p may have features."""
        return _marks(prior, self.detections, self.misses)


def _marks(prior: Prior, successes: int, failures: int) -> Array:
    return np.append(landmarks(prior), beta_landmarks(np.array([successes]), np.array([failures])))


def _rows(marks: Array, count: int) -> Array:
    return np.broadcast_to(marks, (count, len(marks)))


def _integral_at(outer: Array, log_density: Callable[[Array, Array], Array], marks: Array) -> Array:
    """Integrate over the second argument at each value of the first."""
    flat = outer.ravel()
    inner = log_integrals(lambda x, i: log_density(flat[i, None], x)[None], _rows(marks, flat.size))
    return inner.reshape(outer.shape)


def psi_likelihood(data: Histories, detection: Prior | float) -> Curve:
    """Return the likelihood of logit ψ, with p integrated out or fixed at a logit."""
    if not isinstance(detection, Prior):
        # The terms in p alone cancel from every ratio, so they are left out: they are −∞ at p = 1.
        return lambda x: data.psi_part(x) + data.joint_part(x, np.array(detection))

    def log_density(x: Array, y: Array) -> Array:
        return detection.logpdf(y) + data.p_part(y) + data.joint_part(x, y)

    return lambda x: data.psi_part(x) + _integral_at(x, log_density, data.p_marks(detection))


def _one(densities: Sequence[tuple[Prior, Curve]], marks: Array, ordered: bool = False) -> Panels:
    def log_density(x: Array, rows: Rows) -> Array:
        return np.array([prior.logpdf(x) + likelihood(x) for prior, likelihood in densities])

    return next(integrate(log_density, marks[None], ordered))


def detection_posterior(data: Histories, prior: Prior, detection: Prior) -> Panels:
    """Return the posterior of one group's own logit p."""

    def log_density(y: Array, x: Array) -> Array:
        return prior.logpdf(x) + data.psi_part(x) + data.joint_part(x, y)

    def likelihood(y: Array) -> Array:
        return data.p_part(y) + _integral_at(y, log_density, data.psi_marks(prior))

    return _one([(detection, likelihood)], data.p_marks(detection))


def in_conflict(data: Histories, prior: Prior, detection: Prior | float) -> bool:
    """Return whether ψ as the data alone estimate it lies far out in a tail of the prior."""
    if min(prior.cdf(0.1, "probability"), 1 - prior.cdf(0.9, "probability")) > 0.02:
        return False  # a vague prior
    likelihood, marks = psi_likelihood(data, detection), data.psi_marks(prior)
    apart = _one([(prior, np.zeros_like), (Beta(1, 1), likelihood)], marks)
    if apart.log_order().min() > np.log(CONFLICT_LEVEL):
        return False
    shortfall = apart.log_total[1, 0] - _one([(prior, likelihood)], marks).log_total[0, 0]
    return bool(shortfall > np.log(CONFLICT_FACTOR))


def _psi_marks(data: Sequence[Histories], priors: Sequence[Prior]) -> Array:
    return np.concatenate([group.psi_marks(p) for group, p in zip(data, priors, strict=True)])


def own_detection(
    data: Sequence[Histories], priors: Pair, detection: Sequence[Prior | float], null: Prior | None
) -> tuple[float, JointPosterior]:
    """Return the log posterior odds of H1 and the posterior, when the groups share no p."""
    first, second = map(psi_likelihood, data, detection)
    panels = _one([(priors[0], first), (priors[1], second)], _psi_marks(data, priors), null is None)
    if null is None:
        h1, h0 = panels.log_order()[:, 0]
    else:
        common = _one([(null, lambda x: first(x) + second(x))], _psi_marks(data, [null, null]))
        h1, h0 = panels.log_total.sum(), common.log_total.sum()
    return float(h1 - h0), JointPosterior(np.ones(1), list(panels.cdfs()), panels.moments())


class SharedDetection:
    """Two groups with one p. Given p they are independent, so p is the outer integral."""

    def __init__(
        self,
        data: Sequence[Histories],
        pooled: Histories,
        priors: Pair,
        detection: Prior,
        null: Prior | None,
    ) -> None:
        self._data, self._priors, self._pooled, self._p_prior = data, priors, pooled, detection
        self._directional = null is None
        marks = np.concatenate([group.p_marks(detection) for group in data])
        self.detection = next(integrate(self._log_density, marks[None]))
        if null is None:
            _, h1, h0 = self.detection.log_total[:, 0]
        else:
            common = _one([(null, psi_likelihood(pooled, detection))], pooled.psi_marks(null))
            h1, h0 = self.detection.log_total.sum(), common.log_total.sum()
        self.log_odds = float(h1 - h0)

    def _log_density(self, y: Array, rows: Rows) -> Array:
        """Return the density of logit p, then its parts under each directional hypothesis."""
        parts = []
        for panels in self._given(y.ravel(), self._directional):
            total = panels.log_total.sum(axis=0)
            parts.append([total, *(total + panels.log_order())] if self._directional else [total])
        of_p = self._p_prior.logpdf(y) + self._pooled.p_part(y)
        return np.hstack(parts).reshape(-1, *y.shape) + of_p

    def _given(self, y: Array, ordered: bool = False) -> list[Panels]:
        """Return the posteriors of both ψ at each logit p."""

        def one(group: Histories, prior: Prior, x: Array, rows: Rows) -> Array:
            return prior.logpdf(x) + group.psi_part(x) + group.joint_part(x, y[rows, None])

        sides = list(map(partial, [one, one], self._data, self._priors))
        marks = _rows(_psi_marks(self._data, self._priors), len(y))
        return list(
            integrate(lambda x, i: np.array([side(x, i) for side in sides]), marks, ordered)
        )

    def posterior(self) -> JointPosterior:
        """Return the posterior as a mixture over p."""
        # On the ridge where only ψp is known, ψ given p is narrow. Add values of p until those
        # of neighbours overlap, or the mixture would be a comb.
        panels = self.detection
        logits = panels.logits()[panels.probabilities()[0].sum(axis=1) > 1e-4]
        moments = np.concatenate([part.moments() for part in self._given(logits.ravel())], axis=-1)
        mean, variance = moments.reshape(2, 2, *logits.shape)
        steps = np.ptp(mean, axis=-1) / (np.sqrt(variance.mean(axis=-1)) + 1e-6)
        pieces = np.minimum(steps.max(axis=0) // 8 + 1, 32).astype(int)
        if pieces.max() > 1:
            extra = map(np.linspace, logits[:, 0], logits[:, -1], pieces + 1)
            marks = np.concatenate([np.sinh(panels.ends[0]), *(cuts[1:-1] for cuts in extra)])
            panels = next(integrate(self._log_density, marks[None]))
        weights = panels.probabilities()[0]
        kept = weights > 1e-8
        parts = self._given(panels.logits()[kept])
        return JointPosterior(
            weights[kept] / weights[kept].sum(),
            [cdfs for part in parts for cdfs in part.cdfs()],
            np.concatenate([part.moments() for part in parts], axis=-1),
        )
