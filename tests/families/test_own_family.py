"""Families as users write them, rightly and wrongly."""

from typing import ClassVar

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import expit
from toy import FlockModel, Flocks, flock_survey

import occuprior as op
from occuprior.design import DETECTION, OCCUPANCY
from occuprior.errors import ConvergenceWarning
from occuprior.specification import MODELS

FALSE = 0.05


class Plain(op.Family):
    """The single-season model in its textbook form, with a known rate of false positives."""

    name, title, submodels, false = "plain", "textbook model", (OCCUPANCY, DETECTION), 0.0

    def joint(self, predictors, y, surveyed):
        psi, p = (pt.sigmoid(predictors[name]) for name in ("occupancy", "detection"))
        given = [pt.switch(surveyed, pt.switch(y, x, 1 - x), 1).prod(-1) for x in (p, self.false)]
        return psi * given[0], (1 - psi) * given[1]

    def log_likelihood(self, predictors, y, surveyed):
        return pt.log(sum(self.joint(predictors, y, surveyed)))

    def presence(self, predictors, y, surveyed):
        occupied, empty = self.joint(predictors, y, surveyed)
        return occupied / (occupied + empty)

    def simulate(self, predictors, rng):
        psi, p = expit(predictors["occupancy"]), expit(predictors["detection"])
        chance = np.where((rng.random(psi.shape) < psi)[..., None], p, self.false)
        return rng.random(p.shape) < chance


class PlainModel(op.Model):
    family = Plain()


@pytest.fixture(scope="module")
def survey():
    simulated = op.simulate(80, 4, 0.6, 0.5, occupancy={"x": 1}, missing=0.1, seed=1)
    y, sites = simulated.y.values.copy(), simulated.site_covariates.assign(g=np.arange(80) % 8)
    y[0] = np.nan
    return op.Survey.from_arrays(y, sites)


def test_the_textbook_form_gives_what_the_built_in_family_does(survey):
    own, built_in = PlainModel(survey, occupancy="~ x"), op.OccupancyModel(survey, "~ x")
    np.testing.assert_allclose(own.mle().coefficients, built_in.mle().coefficients, atol=1e-4)
    theirs = built_in.fit(seed=1)
    assert own.fit(seed=1).log_marginal_likelihood[0] == pytest.approx(
        theirs.log_marginal_likelihood[0], abs=0.03
    )
    ours = op.Fit(own, theirs.idata)
    np.testing.assert_allclose(*(f.site_occupancy().astype(float) for f in (ours, theirs)))
    np.testing.assert_allclose(ours.loo().elpd_i, theirs.loo().elpd_i)
    for submodel in ("occupancy", "detection"):
        a, b = (f.binned_residuals(submodel, "x", bins=3) for f in (ours, theirs))
        np.testing.assert_allclose(a["residual"], b["residual"])
        np.testing.assert_allclose(a["upper"], b["upper"], rtol=0.12)


def test_random_intercepts_in_a_family_without_a_kernel(survey):
    fits = [
        cls(survey, detection="~ (1 | g)").fit(seed=1, chains=2).summary()
        for cls in (PlainModel, op.OccupancyModel)
    ]
    errors = np.hypot(*(fit["mcse_mean"] for fit in fits))
    assert ((fits[0]["mean"] - fits[1]["mean"]).abs() < 4 * errors).all()


@pytest.mark.parametrize(
    ("p", "failed"),
    [
        (0.4, None),
        ([0.1, 0.3, 0.5, 0.7], "spread by visit"),
        (np.resize([0.15, 0.85], (300, 1)), "spread by site"),
    ],
)
def test_the_checks_from_the_simulator_find_what_is_wrong(p, failed):
    model = PlainModel(op.simulate(300, 4, 0.6, p, seed=1))
    diagnosis = op.Fit(model, op.OccupancyModel(model.survey).fit(1).idata).check()["diagnosis"]
    assert diagnosis[failed].startswith("fails") if failed else (diagnosis == "passes").all()


def test_a_detection_proves_nothing_where_there_are_false_positives(survey):
    class Noisy(Plain):
        name, false = "noisy", FALSE

    class NoisyModel(op.Model):
        family = Noisy()

    mle = NoisyModel(survey).mle()
    (psi, p), y = mle.probabilities, survey.y.values
    occupied, empty = (np.nanprod(y * x + (1 - y) * (1 - x), axis=1) for x in (p, FALSE))
    expected = psi * occupied / (psi * occupied + (1 - psi) * empty)
    np.testing.assert_allclose(mle.site_occupancy()["mean"], expected)
    assert mle.sites_occupied()["number"] == pytest.approx(expected[1:].sum())
    with pytest.raises(op.OccupriorError, match="empty site can give a detection"):
        mle.model.fit(1, draws=200, quiet=True).visits_needed()


def test_a_likelihood_that_is_nan_where_the_priors_reach_is_reported(survey):
    class Products(Plain):
        name = "products"

        def log_likelihood(self, predictors, y, surveyed):
            odds = pt.exp(predictors["occupancy"])
            psi, p = odds / pt.sqrt(1 + 2 * odds + odds**2), pt.sigmoid(predictors["detection"])
            history = pt.switch(surveyed, pt.switch(y, p, 1 - p), 1).prod(-1)
            return pt.log(psi * history + (1 - psi) * ~y.any(-1))

    class ProductModel(op.Model):
        family = Products()

    with pytest.warns(ConvergenceWarning, match="gives NaN"):
        ProductModel(survey).with_priors({"occupancy.intercept": "normal(0, 1000)"}).fit(1)


def test_a_likelihood_that_is_rounding_error_at_the_draws_is_reported(survey):
    class Powers(Plain):
        name = "powers"
        submodels: ClassVar = (*Plain.submodels, op.Submodel("number", "n", "site", "log"))

        def joint(self, predictors, y, surveyed):
            psi, r = (pt.sigmoid(predictors[name]) for name in ("occupancy", "detection"))
            p = 1 - (1 - r) ** pt.exp(pt.minimum(predictors["number"], 600))[:, None]
            history = pt.switch(surveyed, pt.switch(y, p, 1 - p), 1).prod(-1)
            return psi * history, (1 - psi) * ~y.any(-1)

        def simulate(self, predictors, rng):
            p = 1 - expit(-predictors["detection"]) ** np.exp(predictors["number"])[..., None]
            return super().simulate(predictors | {"detection": np.log(p / (1 - p))}, rng)

    class PowerModel(op.Model):
        family = Powers()

    wide = dict.fromkeys(["detection.intercept", "number.intercept"], "normal(0, 30)")
    fit = (
        PowerModel(survey.subset(survey.sites[:25])).with_priors(wide).fit(1, chains=1, quiet=True)
    )
    assert any("rounding error" in problem for problem in fit.problems)


def test_mistakes_in_a_declaration_are_named(survey):
    class Bare(op.Family):
        name = "bare"

    class Twice(Plain):
        name = "twice"
        submodels: ClassVar = (OCCUPANCY, DETECTION, DETECTION)

    class SitesOnly(Plain):
        name = "sites_only"
        submodels: ClassVar = (OCCUPANCY,)

    class Taken(Plain):
        name = "single_season"

    for make, message in [
        (Bare, r"title, submodels, log_likelihood\(\), presence\(\), simulate\(\)"),
        (Twice, "of its own"),
        (SitesOnly, "level 'visit'"),
        (lambda: op.Submodel("a", "a", "site", link="probit"), "one of logit, log"),
        (lambda: type("M", (op.Model,), {"family": Plain}), "must be an instance"),
        (lambda: type("M", (op.Model,), {"family": Taken()}), "built in"),
        (lambda: op.Model(survey), "has no family"),
        (lambda: FlockModel(survey, flocks="~ x"), "Did you mean 'flock'"),
        (lambda: FlockModel(survey, priors={"abundance.slopes": "logistic"}), "'flock.'"),
        (lambda: op.mackenzie_bailey(PlainModel(survey).mle()), "single-season"),
        (lambda: PlainModel(survey).fit(1).cumulative_detection(), "Define log_missed"),
    ]:
        with pytest.raises(op.OccupriorError, match=message):
            make()


def everywhere(self, predictors, y, surveyed):
    return Plain.log_likelihood(self, predictors, y, pt.ones_like(surveyed))


def summed(self, *arguments):
    return Plain.log_likelihood(self, *arguments).sum()


@pytest.mark.parametrize(
    ("parent", "members", "message"),
    [
        (Plain, {"log_likelihood": everywhere}, "add up to 0"),
        (Plain, {"log_likelihood": summed}, "a value for each site"),
        (
            Plain,
            {"simulate": lambda _, x, rng: x["occupancy"][:, None] > x["detection"]},
            "leading",
        ),
        (
            Plain,
            {"simulate": lambda _, x, rng: rng.random(x["detection"].shape) < 0.2},
            "different",
        ),
        (Plain, {"name": None, "false": 0.1}, "must define name"),
        (type(op.OccupancyModel.family), {"log_likelihood": summed}, "compiled kernel"),
    ],
)
def test_slips_in_a_family_are_found_when_its_model_is_defined(parent, members, message):
    members = {name: value for name, value in ({"name": "slip"} | members).items() if value}
    with pytest.raises(op.OccupriorError, match=message):
        type("M", (op.Model,), {"family": type("Slip", (parent,), members)()})


def test_a_family_cannot_be_swapped_on_one_model(survey):
    with pytest.raises(op.OccupriorError, match="class"):
        PlainModel(survey).family = Flocks()


def test_visits_needed_survive_extreme_draws():
    class Missed(Plain):
        name = "missed"

        def presence(self, predictors, y, surveyed):
            p = pt.sigmoid(predictors["detection"])
            blank = pt.switch(surveyed, pt.log1p(-p), 0).sum(-1)
            return pt.sigmoid(pt.switch(y.any(-1), np.inf, predictors["occupancy"] + blank))

        def log_missed(self, predictors, visits):
            with np.errstate(divide="ignore"):
                return np.log(expit(-predictors["detection"]) ** visits)

    model = op.OccupancyModel(op.simulate(50, 5, psi=0.9, p=0.2, seed=2))
    fit = model.with_priors({"occupancy.intercept": "normal(0, 100)"}).fit(1)
    own = type("M", (op.Model,), {"family": Missed()})(model.survey)
    assert op.Fit(own, fit.idata).visits_needed().equals(fit.visits_needed())


def test_mirror_image_maxima_give_no_estimate():
    class Mirrored(Plain):
        name = "mirrored"
        submodels: ClassVar = (*Plain.submodels, op.Submodel("false", "f", "visit"))

        def joint(self, predictors, y, surveyed):
            psi, p, f = (pt.sigmoid(predictors[each.name]) for each in self.submodels)
            given = [pt.switch(surveyed, pt.switch(y, x, 1 - x), 1).prod(-1) for x in (p, f)]
            return psi * given[0], (1 - psi) * given[1]

        def simulate(self, predictors, rng):
            psi, p, f = (expit(predictors[each.name]) for each in self.submodels)
            return rng.random(p.shape) < np.where((rng.random(psi.shape) < psi)[..., None], p, f)

    survey = op.simulate(120, 8, 1, np.resize([0.7, 0.1, 0.1], (120, 1)), seed=1)
    with pytest.warns(op.errors.DataWarning, match="just as high"):
        mle = type("M", (op.Model,), {"family": Mirrored()})(survey).mle()
    assert mle.probabilities.isna().all()


def test_a_file_notices_that_a_likelihood_has_changed(survey, tmp_path):
    def define(false):
        family = type("Edited", (Plain,), {"name": "edited", "false": false})()
        return type("M", (op.Model,), {"family": family})

    op.save(define(0.01)(survey), path := tmp_path / "model.nc")
    assert op.load(path).family.false == 0.01
    define(0.02)
    with pytest.raises(op.OccupriorError, match="likelihood of the family 'edited' has changed"):
        op.load(path)


def test_a_file_names_a_family_that_is_missing_or_has_changed(tmp_path, monkeypatch):
    op.save(FlockModel(flock_survey()), path := tmp_path / "model.nc")
    changed = (*Flocks.submodels[:2], op.Submodel("detection", "r", "visit", "log"))
    monkeypatch.setattr(Flocks, "submodels", changed)
    with pytest.raises(op.OccupriorError, match="'flocks' has changed"):
        op.load(path)
    monkeypatch.delitem(MODELS, "flocks")
    with pytest.raises(op.OccupriorError, match="'flocks', which is not defined"):
        op.load(path)
