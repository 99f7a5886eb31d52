"""A family as a user would write it: three submodels, one with a log link, and no kernel."""

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit, gammaln, log_expit, log_softmax, logsumexp

import occuprior as op

SIZES = np.arange(1.0, 4.0)


def log_weights(log_rate):
    """A flock has one bird, and a Poisson number more that is cut off at the largest size."""
    return log_rate[..., None] * (SIZES - 1) - gammaln(SIZES)


def states(predictors, y, surveyed):
    """Return the log probability of each history with the site occupied, and with it empty."""
    log_miss = -pt.softplus(predictors["detection"])[..., None] * SIZES
    log_hit = pt.log(1e-300 - pt.expm1(log_miss))
    visits = pt.switch(surveyed[..., None], pt.switch(y[..., None], log_hit, log_miss), 0)
    sizes = log_weights(predictors["flock"])
    history = pt.logsumexp(sizes + visits.sum(axis=-2), axis=-1) - pt.logsumexp(sizes, axis=-1)
    empty = pt.switch(y.any(axis=-1), -1e300, -pt.softplus(predictors["occupancy"]))
    return history - pt.softplus(-predictors["occupancy"]), empty


class Flocks(op.Family):
    """An occupied site holds a flock, and each of its birds is seen with probability r."""

    name = "flocks"
    title = "model of flocks"
    submodels = (
        op.Submodel("occupancy", "psi", "site"),
        op.Submodel("flock", "lambda", "site", link="log"),
        op.Submodel("detection", "r", "visit"),
    )

    def log_likelihood(self, predictors, y, surveyed):
        return pt.logaddexp(*states(predictors, y, surveyed))

    def presence(self, predictors, y, surveyed):
        occupied, empty = states(predictors, y, surveyed)
        return pt.sigmoid(occupied - empty)

    def simulate(self, predictors, rng):
        weights = log_weights(predictors["flock"])
        size = SIZES[np.argmax(weights + rng.gumbel(size=weights.shape), axis=-1)]
        size *= rng.random(size.shape) < expit(predictors["occupancy"])
        missed = expit(-predictors["detection"]) ** size[..., None]
        return rng.random(missed.shape) >= missed

    def log_missed(self, predictors, visits):
        by_size = (visits * log_expit(-predictors["detection"]))[..., None] * SIZES
        return logsumexp(log_softmax(log_weights(predictors["flock"]), axis=-1) + by_size, axis=-1)


class FlockModel(op.Model):
    family = Flocks()


def flock_survey(sites=60, visits=4, seed=1):
    """Simulate a survey in which forest raises occupancy, and wind lowers detection."""
    rng = np.random.default_rng(seed)
    forest, wind = rng.normal(size=sites), rng.normal(size=(sites, visits))
    predictors = {"occupancy": 0.5 + forest, "flock": np.zeros(sites), "detection": -0.5 - wind}
    y = Flocks().simulate(predictors, rng)
    return op.Survey.from_arrays(y, {"forest": forest}, {"wind": wind})
