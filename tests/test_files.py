"""Every way of writing a file replaces only its own kind, and survives a full disk."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import occuprior as op
from occuprior import cli
from occuprior.files import check_writable, write_file
from occuprior.report.output import REPORT

OLD_REPORT = b"<!doctype html>\n<main></main>\n<footer>Written by occuprior 0.1.0 with seed 1."
FOREIGN = {
    "table": b"site,y.1,y.2\nA,1,0\n",
    "table from Excel": b"\xef\xbb\xbfsite,y.1,y.2\r\nA,1,0\r\n",
    "counts": b"\xef\xbb\xbfsite,y.1,y.2\nA,3,0\n",
    "covariates": b"\xef\xbb\xbfsite,forest\nA,1\n",
    "page": b"<!doctype html><p>Written by occuprior users</p>",
    "NetCDF": bytes(xr.Dataset({"a": 1}).to_netcdf(engine="h5netcdf")),
}


@pytest.fixture(scope="module")
def fit():
    survey = op.simulate(40, 4, 0.6, 0.5, occupancy={"x": 1}, missing=0.1, seed=1)
    return op.OccupancyModel(survey).fit(1)


@pytest.fixture(scope="module")
def writers(fit):
    def report(path, **options):
        op.write_report(fit, path, sensitivity=False, **options)

    return {"save": fit.save, "to_csv": fit.model.survey.to_csv, "report": report}


@pytest.mark.parametrize("content", FOREIGN.values(), ids=FOREIGN)
def test_other_files_are_left_alone_also_behind_a_link(writers, content, tmp_path):
    (path := tmp_path / "mine").write_bytes(content)
    (link := tmp_path / "link").symlink_to(path)
    for write in writers.values():
        for target in (path, link):
            with pytest.raises(op.OccupriorError, match="overwrite=True"):
                write(target)
    assert path.read_bytes() == content
    assert set(tmp_path.iterdir()) == {path, link}


@pytest.mark.parametrize("name", ["save", "to_csv", "report"])
def test_each_replaces_its_own_kind_and_anything_on_request(writers, name, tmp_path):
    (path := tmp_path / "out").write_text("my notes")
    path.chmod(0o600)
    writers[name](path, overwrite=True)
    assert path.read_bytes() != b"my notes"
    writers[name](path)
    assert path.stat().st_mode & 0o777 == 0o600
    for other in writers.keys() - {name}:
        with pytest.raises(op.OccupriorError, match="not a"):
            writers[other](path)


def test_files_of_the_first_release_are_recognised(fit, tmp_path):
    fit.save(shutil.copy(Path(__file__).parent / "storage/format_1.nc", tmp_path))
    (page := tmp_path / "report.html").write_bytes(OLD_REPORT)
    write_file(page, b"new", REPORT)
    assert page.read_bytes() == b"new"
    survey, table = fit.model.survey, tmp_path / "copy.csv"
    survey.to_wide().to_csv(table, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    survey.to_csv(table)  # the above is what it wrote on Windows


def test_a_table_is_replaced_when_the_survey_has_changed(fit, crossbill, tmp_path):
    for survey in (crossbill, fit.model.survey, crossbill):
        survey.to_csv(tmp_path / "copy.csv")
    assert op.read_survey(tmp_path / "copy.csv").equals(crossbill)


def test_a_users_own_table_in_the_same_layout_is_left_alone(fit, crossbill, tmp_path):
    crossbill.to_wide().to_csv(table := tmp_path / "master.csv", index=False, encoding="utf-8-sig")
    with pytest.raises(op.OccupriorError, match="overwrite=True"):
        fit.model.survey.to_csv(table)
    assert op.read_survey(table).equals(crossbill)


def test_a_table_goes_to_an_open_file_but_not_into_a_false_archive(crossbill, tmp_path):
    crossbill.to_csv(text := io.StringIO())
    crossbill.to_csv(binary := io.BytesIO())
    assert binary.getvalue().decode("utf-8-sig") == text.getvalue()
    assert text.getvalue().count("\n") == len(crossbill.sites) + 1
    with pytest.raises(op.OccupriorError, match="plain text"):
        crossbill.to_csv(tmp_path / "copy.csv.gz")


def test_the_command_spares_a_page_and_never_replaces_its_input(fit, tmp_path, capsys):
    fit.model.survey.to_csv(table := tmp_path / "survey.csv")
    (page := tmp_path / "index.html").write_bytes(FOREIGN["page"])
    command = ["report", str(table), "--no-sensitivity", "--seed", "1", "-o"]
    assert cli.main([*command, str(page)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert page.read_bytes() == FOREIGN["page"]
    assert cli.main([*command, str(table), "--overwrite"]) == 1
    assert cli.main([*command, str(page), "--overwrite"]) == 0
    assert REPORT.recognises(page)


@pytest.mark.parametrize("name", [".", "new/", "absent/page.html", "x" * 300, "a\0b"])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name):
    with pytest.raises(op.OccupriorError):
        check_writable(f"{tmp_path}/{name}", REPORT)
    assert not list(tmp_path.iterdir())


FULL_DISK = """
import resource, pytest, occuprior as op
fit = op.load("fit.nc")
before = fit.predict()
writers = {
    "fit.nc": fit.save,
    "survey.csv": fit.model.survey.to_csv,
    "report.html": lambda path: op.write_report(fit, path, sensitivity=False),
}
writers["report.html"]("report.html")
files = {name: open(name, "rb").read() for name in writers}
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
for name, write in writers.items():
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(files[name]) // 2, usual[1]))
    with pytest.raises(op.OccupriorError, match="File too large. Nothing was changed"):
        write(name)
    assert open(name, "rb").read() == files[name]
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
fit.save("fit.nc")
assert op.load("fit.nc").predict().equals(before)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_keeps_the_old_files_and_the_fit(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    fit.model.survey.to_csv(tmp_path / "survey.csv")
    subprocess.run([sys.executable, "-c", FULL_DISK], cwd=tmp_path, check=True, capture_output=True)
    assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "survey.csv", "report.html"}
