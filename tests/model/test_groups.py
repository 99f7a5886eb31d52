"""Random intercepts on other surveys, and those that the data cannot estimate."""

import numpy as np
import pytest

import occuprior as op
from occuprior.errors import DataWarning
from occuprior.results.draws import Draws

SITES = 60
Y = op.simulate(SITES, 4, 0.6, 0.5, seed=1).y.values


def survey(y=Y, **columns):
    return op.Survey.from_arrays(y, {k: np.resize(v, SITES) for k, v in columns.items()})


def test_another_survey_brings_its_new_groups(tmp_path):
    formulas = "~ (1 | g) + (1 | h)", "~ (1 | g)"
    few = op.OccupancyModel(survey(g=list("bdf"), h=list("uv")), *formulas)
    more = survey(g=list("abcdef"), h=list("uuvvv"))
    carried, direct = few.with_survey(more), op.OccupancyModel(more, *formulas)
    assert carried.data.occupancy.random == {"g": tuple("bdface"), "h": ("u", "v")}
    assert few.data.occupancy.random["g"] == tuple("bdf")

    rng = np.random.default_rng(1)
    value = dict(zip("1abcdefuv", rng.normal(size=9), strict=True))

    def log_likelihood(model):
        names = []
        for design in model.data.designs.values():
            names += ["1", *(group for groups in design.random.values() for group in groups)]
        return Draws(model, np.array([[value[name] for name in names]])).log_likelihood()

    assert log_likelihood(carried) == pytest.approx(log_likelihood(direct))
    op.save(carried, tmp_path / "model.nc")
    assert log_likelihood(op.load(tmp_path / "model.nc")) == log_likelihood(carried)


def test_three_groups_carried_to_six_can_be_fitted():
    model = op.OccupancyModel(survey(g=list("abc")), "~ (1 | g)")
    fit = model.with_survey(survey(g=list("abcdef"))).fit(1, draws=50, chains=1, quiet=True)
    assert fit.idata["posterior"].sizes["occupancy_level"] == 6


def test_another_survey_says_what_it_loses_but_a_file_does_not_repeat_it(tmp_path):
    model = op.OccupancyModel(survey(x=[1.0, 2, 4]), "~ x")
    with pytest.warns(DataWarning, match="missing values of x. 15 sites"):
        carried = model.with_survey(survey(x=[1, 2, 4, np.nan]))
    op.save(carried, tmp_path / "model.nc")
    assert len(op.load(tmp_path / "model.nc").data.sites) == 45


@pytest.mark.parametrize(
    ("occupancy", "detection", "cause"),
    [
        ("~ (1 | site)", "~ 1", "60 groups for 60 sites"),
        ("~ (1 | nearly_site)", "~ 1", "58 groups for 60 sites"),
        ("~ g + (1 | g)", "~ 1", "fixed terms already"),
        ("~ 1", "~ visit + (1 | visit)", "fixed terms already"),
        ("~ poly(number, 2) + (1 | g)", "~ 1", "fixed terms already"),
        ("~ (1 | g) + (1 | number)", "~ 1", "apart from (1 | g)"),
        ("~ (1 | pair)", "~ (1 | site)", None),
        ("~ number + (1 | g)", "~ (1 | g) + (1 | visit)", None),
    ],
)
def test_random_intercepts_that_cannot_be_estimated(occupancy, detection, cause):
    sites = survey(g=list("abc"), number=[7, 1, 3], nearly_site=range(58), pair=range(30))
    notes = op.OccupancyModel(sites, occupancy, detection).notes
    assert [cause in note for note in notes] == ([True] if cause else [])


def test_a_group_for_each_visit_is_said_by_the_fit():
    visits = op.Survey.from_arrays(Y[:5], None, {"photo": np.arange(20).reshape(5, 4)})
    model = op.OccupancyModel(visits, detection="~ (1 | photo)")
    with pytest.warns(op.OccupriorWarning) as caught:
        fit = model.fit(1, draws=50, chains=1)
    assert any("20 groups for 20 visits" in str(warning.message) for warning in caught)
    assert "sd(photo) rests on its prior" in repr(fit)


def test_a_survey_in_other_units_gets_the_warning_about_prior_mass():
    survey = op.simulate(50, 3, 0.6, 0.5, occupancy={"x": 1}, seed=1)
    other = op.Survey.from_arrays(survey.y.values, 100 * survey.site_covariates)
    with pytest.warns(op.errors.PriorWarning, match="Before any data"):
        op.OccupancyModel(survey, "~ x").with_survey(other)
