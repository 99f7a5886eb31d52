"""The scale on which each free variable is sampled, where PyMC's own would not serve."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, ZeroSumTransform
from pymc.logprob.transforms import (
    CircularTransform,
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    Transform,
)
from pytensor.graph.traversal import ancestors

from occuprior.arrays import Array

_SCALE_FAMILIES = pm.HalfNormal, pm.HalfCauchy, pm.HalfStudentT, pm.Exponential


class Within(Transform):
    """Leave a bounded variable on its own scale, with no density outside the bounds."""

    name = "within"
    ndim_supp = 0

    def __init__(self, interval: Any) -> None:
        self.interval = interval

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        lower, upper, *_ = self.interval.get_a_and_b(inputs)
        return pt.switch((value > lower) & (value < upper), 0.0, -np.inf)


class Standardised(Transform):
    """Sample a variable as a multiple of its prior's scale, about its prior's location.

    Where those depend on other variables, this is the non-centred form, which has no funnel.
    `moments` takes the distribution's parameters, and gives both on the scale of `inner`.
    """

    name = "standardised"

    def __init__(
        self,
        moments: Callable[..., tuple[Any, Any]],
        standard: Callable[..., Any] | None = None,
        inner: Any = None,
    ) -> None:
        self.moments, self.inner = moments, inner
        self.standard = standard  # from the same parameters, the standardised distribution
        self.ndim_supp = inner.ndim_supp if inner else 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        location, scale = self.moments(*inputs[2:])
        return ((self.inner.forward(value, *inputs) if self.inner else value) - location) / scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        location, scale = self.moments(*inputs[2:])
        value = location + scale * value
        return self.inner.backward(value, *inputs) if self.inner else value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        location, scale = self.moments(*inputs[2:])
        stretch = pt.log(scale) + pt.zeros_like(value)
        if not self.inner:
            return stretch
        stretch = stretch.sum(axis=tuple(range(-self.ndim_supp, 0)))
        return stretch + self.inner.log_jac_det(location + scale * value, *inputs)

    def log_density(self, value: Any, *inputs: Any) -> Any:
        """Return the log prior of the standardised value, or None if it has no simple form.

        Undoing the location and scale would lose every digit once the scale is tiny.
        """
        return self.standard and pm.logp(self.standard(*inputs[2:]), value, warn_rvs=False)


class Steps(Standardised):
    """Sample a random walk as its first value and its steps, which `step` standardises."""

    def __init__(self, step: Standardised) -> None:
        super().__init__(step.moments, step.standard)
        self.step, self.ndim_supp = step, 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        steps = self.step.forward(pt.diff(value), *inputs[1].owner.inputs)
        return pt.concatenate([value[:1], steps])

    def backward(self, value: Any, *inputs: Any) -> Any:
        steps = self.step.backward(value[1:], *inputs[1].owner.inputs)
        return pt.concatenate([value[:1], steps]).cumsum()

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.step.log_jac_det(value[1:], *inputs[1].owner.inputs).sum()

    def log_density(self, value: Any, *inputs: Any) -> Any:
        first = pm.logp(inputs[0], value[0], warn_rvs=False).sum()
        return first + self.step.log_density(value[1:], *inputs[1].owner.inputs).sum()


class Whitened(Standardised):
    """The same for a multivariate Normal, by the Cholesky factor of its covariance."""

    def __init__(self) -> None:
        super().__init__(
            lambda mean, covariance: (mean, pt.linalg.cholesky(covariance)),
            lambda *_: pm.Normal.dist(),
        )
        self.ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, root = self.moments(*inputs[2:])
        return (pt.linalg.inv(root) @ (value - mean)[..., None])[..., 0]

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, root = self.moments(*inputs[2:])
        return mean + (root * value[..., None, :]).sum(axis=-1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        root = self.moments(*inputs[2:])[1]
        return (pt.log(pt.diagonal(root, axis1=-2, axis2=-1)) + pt.zeros_like(value)).sum(axis=-1)


def _beta_moments(alpha: Any, beta: Any) -> tuple[Any, Any]:
    """Return the mode of the logit, and the SD of the Normal that fits there."""
    return pt.log(alpha) - pt.log(beta), pt.sqrt(1 / alpha + 1 / beta)


def _gamma_moments(shape: Any, scale: Any) -> tuple[Any, Any]:
    """Return the mode of the log, and the SD of the Normal that fits there."""
    return pt.log(shape) + pt.log(scale), 1 / pt.sqrt(shape)


def _last_two(*parameters: Any) -> tuple[Any, Any]:
    return parameters[-2], parameters[-1]


def _non_centred(rv: Any, transform: Any) -> Standardised | None:
    """Return the non-centred form of a distribution under this transform, if one is known."""
    op = rv.owner.op
    if transform is None:
        if isinstance(op, pm.RandomWalk) and rv.ndim == 1:
            step = _non_centred(rv.owner.inputs[1], None)
            return Steps(step) if step and step.ndim_supp == 0 else None
        for family in (pm.Normal, pm.Cauchy, pm.Laplace, pm.Logistic):
            if isinstance(op, family):
                return Standardised(_last_two, lambda *_, family=family: family.dist(0, 1))
        if isinstance(op, pm.StudentT):
            return Standardised(_last_two, lambda nu, *_: pm.StudentT.dist(nu, sigma=1))
        if isinstance(op, pm.MvNormal):
            return Whitened()
    if isinstance(op, pm.LogNormal) and isinstance(transform, LogTransform):
        return Standardised(_last_two, lambda *_: pm.Normal.dist(), transform)
    if isinstance(op, pm.ZeroSumNormal) and isinstance(transform, ZeroSumTransform):
        return Standardised(lambda sd, _: (0, sd), lambda *_: pm.Normal.dist(), transform)
    if isinstance(op, pm.Gamma) and isinstance(transform, LogTransform):
        return Standardised(_gamma_moments, inner=transform)
    if isinstance(op, pm.Beta) and isinstance(transform, LogOddsTransform):
        return Standardised(_beta_moments, inner=transform)
    return None


def is_hierarchical(model: pm.Model, rv: Any) -> bool:
    """Tell whether a variable's prior depends on another free variable."""
    return not set(model.free_RVs).isdisjoint(ancestors(rv.owner.inputs))


def may_have_funnel(model: pm.Model, rv: Any) -> bool:
    """Tell whether another variable may set this one's width, with no non-centred form known."""
    transform = model.rvs_to_transforms[rv]
    if not is_hierarchical(model, rv) or _non_centred(rv, transform):
        return False
    if isinstance(transform, LogTransform) and isinstance(rv.owner.op, _SCALE_FAMILIES):
        return False  # the scale only shifts the log
    if isinstance(transform, IntervalTransform):
        return not isinstance(rv.owner.op, pm.Uniform)
    # A transform that reads the parent, as that of `to_pymc` does, is a non-centred form.
    return transform is None or set(model.free_RVs).isdisjoint(
        ancestors([transform.forward(rv.type(), *rv.owner.inputs)])
    )


def choose_transforms(
    model: pm.Model, prior_draws: Mapping[str, Array], centred: Collection[str]
) -> dict[str, Any]:
    """Return the transform of each free variable, or None for its own scale."""
    chosen = {}
    for rv in model.free_RVs:
        transform, draws = model.rvs_to_transforms[rv], prior_draws[rv.name]
        if isinstance(transform, CircularTransform):
            # PyMC's repeats the density along the whole line, where it has no finite mass.
            transform = Interval(-np.pi, np.pi)
        elif is_hierarchical(model, rv):
            if rv.name not in centred:
                transform = _non_centred(rv, transform) or transform
        elif (
            isinstance(transform, IntervalTransform)
            and ((draws.min(axis=0) < 0) & (draws.max(axis=0) > 0)).all()
            and draws.std() > 1
        ):
            # Such as a Uniform prior on a coefficient. The search relies on 0 staying at 0.
            transform = Within(transform)
        chosen[rv.name] = transform
    return chosen
