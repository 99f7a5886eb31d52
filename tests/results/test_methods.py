"""The methods text goes into manuscripts, so each statement is checked against the fit."""

import re

import numpy as np
import pytest

import occuprior as op
from occuprior.models import Fit


def survey(seed=1):
    rng = np.random.default_rng(seed)
    sites = {"x": rng.normal(10, 3, 80), "z": rng.normal(5, 2, 80), "year": [2019, 2023] * 40}
    return op.Survey.from_arrays(op.simulate(80, 4, 0.6, 0.5, seed=seed).y.values, sites)


def text_of(model):
    return model.fit(1, draws=100, chains=1, quiet=True).methods_text()


@pytest.fixture(scope="module")
def fit():
    return op.OccupancyModel(survey()).with_priors({"detection.intercept": "gelman"}).fit(1)


def recorded_as(fit, **attrs):
    idata = fit.idata.copy(deep=True)
    stale = ("route", "tune", "target_accept", "thin")
    kept = {key: value for key, value in idata["posterior"].attrs.items() if key not in stale}
    idata["posterior"].attrs = kept | attrs
    return Fit(fit.model, idata).methods_text()


def test_only_a_mean_and_an_sd_are_called_so():
    model, x = op.OccupancyModel(survey(), "~ x + year"), survey().site_covariates["x"]
    text = text_of(model)
    assert f"standardised x (mean {x.mean():.6g}, SD {x.std():.4g})" in text
    assert "coded year as 0 for 2019 and 1 for 2023" in text
    borrowed = text_of(model.with_survey(survey(2)))
    assert f"subtracted {x.mean():.6g} from x and divided it by {x.std():.4g}" in borrowed
    product = op.OccupancyModel(survey(), "~ x:z", priors={"occupancy.slopes": "normal(0, 0.1)"})
    assert f"divided x by {x.std():.4g}" in text_of(product)


@pytest.mark.parametrize(
    ("route", "importance", "sequential"),
    [("importance", True, False), ("tempering", True, True), ("moves", False, True)],
)
def test_the_route_that_ran_is_named(fit, route, importance, sequential):
    text = recorded_as(fit, route=route)
    assert ("importance sampling" in text) == importance
    assert ("Del Moral, P." in text) == sequential


def test_a_fit_that_records_no_route_claims_none(fit):
    assert not re.search("importance|sequential|warm-up", recorded_as(fit))
    assert "warm-up iterations" not in recorded_as(fit, method="nuts")


def test_the_settings_of_nuts_are_those_of_the_run_that_was_kept(fit):
    text = recorded_as(fit, method="nuts", route="nuts", tune=1000, target_accept=0.95, thin=4)
    for part in ("1,000 warm-up", "rate of 0.95", "one draw in 4", "Hoffman, M. D."):
        assert part in text


def test_every_citation_has_a_reference_and_no_other(fit):
    body, references = recorded_as(fit, route="tempering").split("\n\nReferences\n\n")
    cited = set(re.findall(r"([A-Z][\w-]+)(?: et al\.| & \w+) \(?(\d{4})", body))
    listed = {re.search(r"([\w-]+),.*?\((\d{4})\)", r).groups() for r in references.split("\n\n")}
    assert cited == listed
    assert len(listed) == 6
