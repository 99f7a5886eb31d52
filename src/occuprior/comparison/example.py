"""A simulated table in the shape of the study of Bustamante et al. (2023)."""

from typing import Literal

import numpy as np
import pandas as pd

from occuprior.errors import OccupriorError

# Invented species, with each survey's true occupancy on the coast and in the valley.
_OCCUPANCY = {
    "Fictaria alba": {"current": (0.30, 0.38), "earlier": (0.25, 0.55)},
    "Simulago repens": {"current": (0.27, 0.22), "earlier": (0.38, 0.12)},
    "Inventia minor": {"current": (0.16, 0.10), "earlier": (0.25, 0.05)},
    "Imaginella spinosa": {"current": (0.50, 0.22), "earlier": (0.45, 0.25)},
}
_PLOTS = {"current": (132, 132), "earlier": (50, 59)}


def simulated_plants(survey: Literal["current", "earlier"] = "current") -> pd.DataFrame:
    """Return SIMULATED presence/absence of four invented plants along two transects.

    The table has the shape of the study of Bustamante et al. (2023): 132 plots per transect, and
    an earlier survey of 109 plots. It is not their data and says nothing about any real plant.

    Parameters
    ----------
    survey : {"current", "earlier"}

    Returns
    -------
    DataFrame
        A row for each plot and species.

    Examples
    --------
    >>> list(simulated_plants().columns)
    ['plot', 'group', 'species', 'occupied', 'origin']
    """
    if survey not in ("current", "earlier"):
        raise OccupriorError(f"survey must be 'current' or 'earlier', not {survey!r}.")
    # The legacy generator is frozen, so the table is the same under every NumPy.
    rng = np.random.RandomState({"current": 1, "earlier": 2}[survey])
    rows = [
        (f"{survey}-{group}-{plot:03}", group, species, int(rng.rand() < psi), "simulated")
        for species, truth in _OCCUPANCY.items()
        for group, psi, n in zip(("coast", "valley"), truth[survey], _PLOTS[survey], strict=True)
        for plot in range(1, n + 1)
    ]
    return pd.DataFrame(rows, columns=["plot", "group", "species", "occupied", "origin"])
