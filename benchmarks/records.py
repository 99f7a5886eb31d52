"""Time the step from simulated camera records to detection histories.

Run it with ``python benchmarks/records.py``. With one species, every record is of that species,
which is the slowest case: the times of other species' records are not read. With 50, all are kept.

``python benchmarks/records.py OTHER/src`` takes the time for one species from another version of
the package, so that both are measured in one run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import occuprior as op

RECORDS, SITES, DAYS, SPECIES = 5_000_000, 2000, 180, 50


def simulated_tables(species: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return records and deployments in camtrapR's layout."""
    rng = np.random.default_rng(1)
    stations = pd.array([f"S{i:04d}" for i in range(SITES)], dtype="str")
    names = pd.array([f"Species {i:02d}" for i in range(species)], dtype="str")
    setup = np.datetime64("2024-01-01", "s") + rng.integers(0, 60, SITES).astype("timedelta64[D]")
    site = rng.integers(0, SITES, RECORDS)
    moments = setup[site] + rng.integers(0, DAYS * 86_400, RECORDS).astype("timedelta64[s]")
    records = {
        "Station": stations[site],
        "Species": names[rng.integers(0, species, RECORDS)],
        "DateTimeOriginal": moments,
    }
    retrieval = setup + np.timedelta64(DAYS, "D")
    deployments = {"Station": stations, "Setup_date": setup, "Retrieval_date": retrieval}
    return pd.DataFrame(records), pd.DataFrame(deployments)


def cpu_seconds(species: int) -> list[float]:
    """Return the CPU time from frames, and from CSV files."""
    frames = simulated_tables(species)
    choice = {"by_species": True} if species > 1 else {"species": "Species 00"}
    seconds, surveys = [], []
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "records.csv"), Path(folder, "deployments.csv")
        for frame, path in zip(frames, paths, strict=True):
            frame.to_csv(path, index=False)
        for tables in (frames, paths):
            before = time.process_time()
            surveys.append(op.Survey.from_records(*tables, occasion="7D", **choice))
            seconds.append(time.process_time() - before)
    assert surveys[0].equals(surveys[1])
    return seconds


def main() -> None:
    if sys.argv[1:] == ["--one"]:
        print(*cpu_seconds(1))
        return
    environment = os.environ | ({"PYTHONPATH": sys.argv[1]} if sys.argv[1:] else {})
    output = subprocess.check_output([sys.executable, __file__, "--one"], env=environment)
    single, many = map(float, output.split()), cpu_seconds(SPECIES)
    print(f"CPU seconds for {RECORDS:,} records")
    print(f"{'from':>7} {'1 species':>10} {f'{SPECIES} species':>11} {'ratio':>6}")
    for name, one, every in zip(("frames", "CSV"), single, many, strict=True):
        print(f"{name:>7} {one:>10.2f} {every:>11.2f} {every / one:>6.2f}")


if __name__ == "__main__":
    main()
