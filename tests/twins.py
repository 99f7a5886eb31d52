"""Simulated surveys with the troubles of published ones, which are not ours to ship."""

import numpy as np
from scipy.special import expit

import occuprior as op


def skewed_survey():
    """Return a survey whose covariate is as skewed as housing density, and each site's true ψ."""
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 2, 600)
    x[x < 0.1] = 0
    psi = expit(-1.5 + x)
    y = (rng.random(600) < psi)[:, None] * (rng.random((600, 4)) < 0.4)
    return op.Survey.from_arrays(y, {"x": x}), psi
