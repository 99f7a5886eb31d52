from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from scipy import special, stats

import occuprior as op
from occuprior.explorer import page, screens, uploads
from occuprior.explorer.views import estimates

CROSSBILL = (Path(__file__).parents[2] / "data" / "crossbill_1999.csv").read_bytes()
pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def occupancy(sites=40, visits=4, psi=0.6, p=0.4, seed=1, prior="logistic"):
    data = screens.simulated(sites, visits, psi, p, seed)
    return screens.occupancy_screen(data, prior, "logistic", seed)


def comparison(groups=("a", "b"), first=(40, 132), prior="uniform", null="directional", shared=""):
    return screens.comparison_screen(groups, [first, (30, 132)], (prior, "uniform"), null, shared)


def repeat(screen):
    names = {}
    exec(screen.code, names)
    assert screens.picture(names["figure"]) == screen.picture
    return names


def test_the_python_repeats_an_upload_whatever_its_name(tmp_path, monkeypatch):
    name = "a'); raise SystemExit(\"\n{1}.csv"
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(CROSSBILL)
    data = screens.uploaded(name, CROSSBILL, {"detections": "'y'", "missing": "-9, x", "site": ""})
    screen = screens.occupancy_screen(data, "normal(0.5,\n1)", "jeffreys", 7)
    names = repeat(screen)
    table = screen.blocks[0]
    pd.testing.assert_frame_equal(table, estimates(names["fit"], names["mle"]).round(6))
    prior = special.expit(stats.norm(0.5, 1).ppf([0.5, 0.025, 0.975]))
    assert table.iloc[0].to_numpy() == pytest.approx(prior, abs=1e-4)
    best = table.xs("MLE", level=1)["estimate"].to_numpy()
    assert best == pytest.approx(names["mle"].probabilities.to_numpy(), abs=1e-4)
    assert not plt.get_fignums()


def test_the_python_repeats_one_season_of_an_upload(tmp_path, monkeypatch):
    content = b"site,y1,y2,y3\nA,ja,nein,ja\nB,nein,nein,ja\n"
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_bytes(content)
    typed = {"season": "2, 1", "marks": "ja=1, nein=0"}
    assert "only_season=: 1, 2" in screens.uploaded("a.csv", content, typed).error
    data = screens.uploaded("a.csv", content, typed | {"only_season": "1"})
    assert data.survey.y.values.tolist() == [[1, 0], [0, 0]]
    assert eval(data.code, {"op": op}).equals(data.survey)


def test_the_python_repeats_a_comparison_and_names_stay_text():
    screen = comparison(("<b>'$\\x$", "b"), prior="jeffreys", null="point", shared="uniform")
    assert repeat(screen)["result"].shared_prior == op.priors.Beta(1, 1)
    assert "<b>" not in str(page.results(screen, ""))


def test_warnings_are_kept_each_once():
    screen = occupancy(psi=0, prior="normal(0, 100)")
    assert screen.picture
    assert [sum(cue in w for w in screen.warnings) for cue in ("Before any", "never det")] == [1, 1]
    html = str(page.results(comparison(prior="beta(90, 10)"), ""))
    assert html.count("conflict") == html.count("The priors decide this result") == 1
    assert html.count("alert-warning") == 2


@pytest.mark.parametrize(
    ("tab", "values", "message"),
    [
        (occupancy, {"sites": None}, "Fill in the number of sites"),
        (occupancy, {"seed": None}, "Fill in the seed"),
        (occupancy, {"seed": -1}, "seed must be"),
        (occupancy, {"sites": 2.5}, "whole number"),
        (occupancy, {"sites": -5000, "visits": -5000}, "whole number"),
        (occupancy, {"sites": 1e300}, "explorer's limit"),
        (occupancy, {"sites": 5000, "visits": 5000}, "explorer's limit"),
        (occupancy, {"prior": " "}, "Fill in the prior of ψ"),
        (occupancy, {"prior": "normal(0, -1)"}, "The prior of ψ: "),
        (comparison, {"groups": ("a", "a")}, "two different groups"),
        (comparison, {"groups": ("a", "b" * 31)}, "30 characters"),
        (comparison, {"first": (None, 5)}, "Fill in the occupied sites of a"),
        (comparison, {"first": (1, 10**30)}, "sites at most"),
        (comparison, {"prior": "jeffreys", "null": "point"}, "shared_prior="),
    ],
)
def test_bad_inputs_give_a_message_and_nothing_else(tab, values, message):
    screen = tab(**values)
    assert message in screen.error
    assert "<img" not in str(page.results(screen, ""))


def test_a_fault_is_shown_and_logged(monkeypatch, caplog):
    monkeypatch.setattr(screens, "compare_occupancy", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in comparison().error
    assert "Traceback" in caplog.text


def test_uploads_past_the_limits_are_refused():
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(uploads.MOST_UNPACKED + 1))
    for content in (None, bytes(uploads.MOST_BYTES + 1), packed.getvalue(), b"0101 100001;"):
        data = screens.uploaded("big.inp", content, {})
        assert "explorer's limit" in data.error
        assert data.survey is None


def test_typed_options_become_arguments():
    typed = {"sheet": "2024", "header": "False", "detections": "['a', 'b']", "groups": "2"}
    found = uploads.read_options(typed | {"site": "False", "decimal": ",", "visit": " "})
    assert found == {
        "sheet": "2024",
        "header": False,
        "detections": ["a", "b"],
        "groups": 2,
        "site": False,
        "decimal": ",",
    }


def test_covariates_are_refused_by_the_table():
    model = op.OccupancyModel(op.simulate(60, 4, 0.6, 0.5, occupancy={"x": 1}, seed=1), "~ x")
    with pytest.raises(op.OccupriorError, match="without covariates"):
        estimates(model.fit(seed=1), model.mle())
