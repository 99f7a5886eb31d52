import matplotlib.pyplot as plt
import pandas as pd
import pytest

import occuprior as op
from occuprior.priors.comparing import plot_priors
from occuprior.studies.sensitivity.study import prior_sensitivity


@pytest.fixture(scope="module")
def study():
    survey = op.simulate(50, 10, 0.9, 0.2, seed=1)
    sites = pd.DataFrame({"cost": ["$a", r"$\frac$"] * 25})
    model = op.OccupancyModel(op.Survey.from_arrays(survey.y.values, sites), "~ 0 + cost")
    return prior_sensitivity(model, "normal(0, 100)", seed=1, chains=2)


def test_a_pile_is_labelled_and_does_not_set_the_scale():
    wide, flat = plot_priors(["normal(0, 100)", "logistic"]).axes
    assert [text.get_text() for text in wide.texts] == ["48%", "48%"]
    assert wide.get_ylim()[1] < 2  # the end bins have a density of 48
    assert not flat.texts
    assert flat.patches[0].get_data().values == pytest.approx(1)


def test_the_default_is_the_papers_eleven():
    assert len(plot_priors().axes) == 11


def test_posteriors_show_the_mle_and_the_pile(study):
    [ax] = study.plot().axes
    row = study.table.loc["normal(0, 100)", "psi"]
    [mle] = [line for line in ax.lines if line.get_label() == "MLE"]
    assert mle.get_xdata()[0] == row["mle"]
    assert f"{row['near_1']:.0%}" in [text.get_text() for text in ax.texts]


def test_every_figure_takes_axes_and_keeps_text_as_text(study):
    level = study.table.index.unique("quantity")[2]
    for draw in (
        plot_priors,
        study.model.plot_priors,
        study.plot_coefficients,
        lambda ax: study.plot(level, ax=ax),
    ):
        figure, (_, ax) = plt.subplots(2)
        assert draw(ax=ax) is figure
        figure.canvas.draw()


def test_an_unknown_quantity_is_named(study):
    with pytest.raises(op.OccupriorError, match="Did you mean 'psi'"):
        study.plot("ps")
    with pytest.raises(op.OccupriorError, match="cannot show 'forest'"):
        study.plot_coefficients("forest")
