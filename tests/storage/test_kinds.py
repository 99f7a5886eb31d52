"""Every kind that a file can hold comes back, also from a file of the first release."""

from dataclasses import field, fields, make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import occuprior as op
from occuprior import loading
from occuprior.storage.kinds import CLASSES
from occuprior.studies.selection import aic, tuning

PRIORS, FEW = ["normal(0, 2)"], {"seed": 1, "draws": 250}


def one_of_each():
    survey, later = (op.simulate(80, 4, 0.6, 0.5, occupancy={"x": 1}, seed=s) for s in (1, 2))
    model = op.OccupancyModel(survey, "~ x")
    fit, rivals = model.fit(**FEW), {"x": model, "null": op.OccupancyModel(survey)}
    results = [
        fit,
        model.mle(),
        op.aic_table(rivals),
        op.bayes_factors(rivals, widths=[2], seed=1),
        op.priors_from_fit(fit, later),
        op.compare_models(rivals, seed=1),
        op.prior_sensitivity(model, PRIORS, **FEW),
        op.simulation_study(0.6, 0.5, 4, 50, PRIORS, replicates=2, **FEW),
        op.best_design(0.6, 0.5, 200, visits=[3, 4]),
        op.tune_prior(model, scales=[0.5, 1], seed=1),
    ]
    return {type(result).__name__: result for result in results}


@pytest.fixture(scope="module")
def results():
    return one_of_each()


def assert_same(a, b):
    assert type(a) is type(b) or isinstance(b, np.number)
    if isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(a, b, check_exact=True)
    elif isinstance(a, xr.DataTree | xr.DataArray):
        assert a.identical(b)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, dict):
        assert list(a) == list(b)
        for key in a:
            assert_same(a[key], b[key])
    elif type(a).__name__ in CLASSES:
        for item in fields(a):
            assert_same(getattr(a, item.name), getattr(b, item.name))
    assert repr(a) == repr(b) or isinstance(b, np.number | xr.DataTree | xr.DataArray)


@pytest.mark.parametrize("kind", CLASSES)
def test_each_kind_comes_back_whole(results, kind, tmp_path):
    results[kind].save(tmp_path / "saved.nc")
    assert_same(op.load(tmp_path / "saved.nc"), results[kind])


@pytest.mark.parametrize("number", [1, 2])
def test_every_kind_of_each_format_still_works(number):
    """The files are `one_of_each()` as their format first saved it. Never write them again."""
    saved = op.load(Path(__file__).with_name(f"format_{number}_studies.nc"))
    assert len(saved) == 10
    for kind, result in saved.items():
        assert type(result).__name__ == kind
        assert repr(result)
        assert result.plot().axes


def test_a_class_may_move_and_gain_a_field(results, tmp_path, monkeypatch):
    results["AICTable"].save(old := tmp_path / "old.nc")
    added = [("added", int, field(default=7))]
    bases, home = (aic.AICTable,), tuning.__name__
    later = make_dataclass("AICTable", added, bases=bases, frozen=True, module=home)
    with monkeypatch.context() as patch:
        patch.setitem(loading.CLASSES, "AICTable", later)
        back = op.load(old)
        assert back.added == 7
        assert back.table.equals(results["AICTable"].table)
        back.save(new := tmp_path / "new.nc")
    with pytest.raises(op.OccupriorError, match="newer version saved its AICTable, with added"):
        op.load(new)


def test_saving_keeps_a_private_file_private_and_refuses_a_folder(results, tmp_path):
    (path := tmp_path / "rare.nc").touch(0o600)
    results["MLE"].save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    for wrong in tmp_path, f"{tmp_path}/new/", "a\0b", 3:
        with pytest.raises(op.OccupriorError, match="of a file"):
            results["MLE"].save(wrong)
    assert list(tmp_path.iterdir()) == [path]
