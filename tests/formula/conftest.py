import numpy as np
import pandas as pd
import pytest

from occuprior.survey import Survey


@pytest.fixture
def sites():
    """Simulated covariates of every kind."""
    rng = np.random.default_rng(1)
    n = 120
    return pd.DataFrame(
        {
            "x": rng.uniform(200, 2500, n),
            "z": rng.uniform(1, 9, n),
            "w": rng.normal(3, 1, n),
            "wet": rng.integers(0, 2, n),
            "band": rng.choice([500.0, 1500.0], n),
            "year": rng.choice([1999, 2000, 2001, 2002], n),
            "habitat": rng.choice(["marsh", "forest", "Heath"], n),
            "soil": rng.choice(["clay", "sand"], n),
            "day": pd.Timestamp("2024-04-01") + pd.to_timedelta(rng.uniform(0, 60, n), "D"),
            "tree.cover": rng.random(n),
            "slope (%)": rng.random(n),
        }
    )


@pytest.fixture
def build():
    """Return the occupancy design and its rows for a table of sites."""
    from occuprior.design import prepare

    def build(formula, frame, standardize=True):
        frame = frame.set_axis(pd.Index([f"s{i}" for i in range(len(frame))], name="site"))
        survey = Survey.from_arrays(np.ones((len(frame), 2)), frame)
        data = prepare(survey, formula, standardize=standardize)
        return data.occupancy, data.rows["occupancy"]

    return build
