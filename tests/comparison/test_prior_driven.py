import numpy as np
import pandas as pd
import pytest

import occuprior as op
from occuprior.errors import PriorWarning

RARE = (1, 132), (0, 132)
# P(Beta(1, 133) < Beta(2, 132)) = 1 − (132 × 133) / (265 × 266), by the second moment of a Beta.
UNIFORM_BF = 265 * 266 / (132 * 133) - 1


def test_a_prior_that_makes_the_evidence_is_named():
    with pytest.warns(PriorWarning, match="priors decide .* 3.02 under uniform priors"):
        result = op.compare_occupancy(*RARE, prior="haldane")
    assert result.prior_driven
    assert np.exp(result.uniform_log_bf10) == pytest.approx(UNIFORM_BF)
    assert "3.02 under uniform" in repr(result)
    assert "3.02 under uniform" in result.plot().axes[0].child_axes[0].get_title()


@pytest.mark.parametrize(
    "options", [{"prior": "normal(0, 100)", "null": "point"}, {"prior": "beta(300, 700)"}]
)
def test_so_is_one_that_makes_evidence_for_the_null_or_hides_evidence(options):
    with pytest.warns(PriorWarning, match="priors decide"):
        assert op.compare_occupancy((47, 132), (30, 132), **options).prior_driven


@pytest.mark.parametrize("prior", ["uniform", "jeffreys", "haldane"])
@pytest.mark.parametrize("first", [40, 120])
def test_clear_data_raise_no_alarm(prior, first):
    assert not op.compare_occupancy((first, 132), (30, 132), prior=prior).prior_driven


def test_tables_mark_each_species_and_prior():
    counts = {"species": list("rrcc"), "group": list("abab"), "occupied": [1, 0, 40, 30]}
    frame = pd.DataFrame(counts | {"sites": 132})
    study = op.compare_occupancy(frame, priors=["uniform", "haldane"])
    assert study.flagged("prior_driven") == "r (haldane)"
    assert "another grade of evidence: r (haldane)" in repr(study)
    np.testing.assert_allclose(np.exp(study.table.loc["r", "uniform_log_bf10"]), UNIFORM_BF)
    with pytest.warns(PriorWarning, match=r"decide the result for r \(haldane\)"):
        op.compare_occupancy(frame, prior="haldane")


@pytest.mark.parametrize("detection", [1, "shared"])
def test_the_corrected_comparison_too(detection):
    y = np.zeros((264, 3))
    y[0] = 1
    survey = op.Survey.from_arrays(y, {"group": np.repeat(["a", "b"], 132)})
    with pytest.warns(PriorWarning, match="priors decide"):
        result = op.compare_corrected(survey, prior="haldane", detection=detection)
    assert result.uniform_log_bf10 == op.compare_corrected(survey, detection=detection).log_bf10
