import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import occuprior as op
from occuprior.comparison import simulated_plants
from occuprior.studies.corrected.comparison import compare_corrected


def test_joint_draws_each_marginal_on_its_own_axis():
    figure, ax = plt.subplots()
    result = op.compare_occupancy((40, 132), (10, 132), groups=("$\\a$", "b"))
    assert result.plot(ax) is figure
    figure.canvas.draw()
    top, right = ax.child_axes
    theta, density = top.lines[0].get_data()
    np.testing.assert_allclose(density, stats.beta.pdf(theta, 41, 93), atol=0.02)
    density, theta = right.lines[0].get_data()
    np.testing.assert_allclose(density, stats.beta.pdf(theta, 11, 123), atol=0.04)


@pytest.mark.parametrize("counts", [[(0, 132), (0, 60)], [(10**6, 10**6), (0, 10**6)]])
def test_spikes_and_huge_factors_can_be_drawn(counts):
    result = op.compare_occupancy(*counts, prior="haldane")
    assert result.plot().axes[0].collections
    assert np.isfinite(result.plot_prior_strength([0.1, 1]).axes[0].get_ylim()).all()


@pytest.mark.filterwarnings("ignore:The priors decide")
def test_strength_marks_the_tip():
    result = op.compare_occupancy((34, 132), (30, 132), prior=("beta(10, 16)", "beta(5, 25)"))
    assert (
        "decision tips at"
        in result.plot_prior_strength().axes[0].get_legend_handles_labels()[1][-1]
    )


def test_table_has_a_marker_per_species_and_prior():
    result = op.compare_occupancy(simulated_plants(), priors=["uniform", "haldane"])
    drawn = result.plot().axes[0].collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(10**drawn, result.bayes_factors.haldane)


def test_corrected_shows_the_naive_posterior_too():
    y = op.simulate(60, 4, 0.5, 0.5, seed=1).y.to_numpy()
    survey = op.Survey.from_arrays(y, site_covariates=pd.DataFrame({"group": ["a", "b"] * 30}))
    legend = compare_corrected(survey).plot().axes[0].get_legend()
    assert "naive, 95%" in [text.get_text() for text in legend.get_texts()]
