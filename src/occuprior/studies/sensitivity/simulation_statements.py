"""Test the statements of Northrup & Gerber (2018) on the fits of a simulation study."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from occuprior.priors import Normal, Prior, resolve
from occuprior.studies.sensitivity.shifts import ENDS, SHIFT
from occuprior.studies.sensitivity.table import BINS

CLOSE = 0.03  # of a mode to the MLE: the MLE's own bin or, as a rule, the next
_FINDINGS = {0.9: "holds", 0.5: "holds in part", 0.0: "fails"}  # by the least share of fits


def _tests(
    fits: pd.DataFrame, priors: Mapping[str, Prior]
) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Yield each statement, the fits that it is about, and those in which it is true."""
    sds = {k: p.sd for k, p in priors.items() if isinstance(p, Normal) and p.mean == 0}
    sd, logistic = fits["prior"].map(sds).astype(float), str(resolve("logistic"))
    close = fits["mode_minus_mle"].abs() <= CLOSE
    # A mode is known only to within its bin.
    inward = (fits["mode"] - 0.5).abs() - 0.5 / BINS < (fits["mle"] - 0.5).abs()
    yield "σ < 2 draws the mode from the MLE towards 0.5", sd < 2, inward
    yield "With σ = 2 the mode is close to the MLE", sd == 2, close
    yield "With σ from 5 to 10 the mode is close to the MLE", sd.between(5, 10), close
    yield "With σ > 100 the posterior has two modes", sd > 100, fits["two_modes"].astype(bool)
    weak = fits["prior"].isin([logistic, str(resolve("dorazio"))])
    yield "With the t and the Logistic the mode is close to the MLE", weak, close
    ends = fits[ENDS]
    surveys = [fits[name] for name in ("psi", "p", "visits", "sites", "replicate")]
    shift = ends - ends.where(fits["prior"] == logistic, axis=0).groupby(surveys).transform("first")
    largest = (fits["sites"] == fits["sites"].max()) & shift["median"].notna()
    felt = (shift.abs().max(axis=1) > SHIFT) | fits["two_modes"].astype(bool)
    yield "Even with the most sites, σ > 100 changes the result", largest & (sd > 100), felt


def check_statements(table: pd.DataFrame, priors: Mapping[str, Prior]) -> pd.DataFrame:
    """Return a row per statement: how often it is true, and what the exceptions look like."""
    fits = table[table["problems"] == ""].reset_index()
    rows = {}
    for statement, about, true in _tests(fits, priors):
        share, others = true[about].mean(), fits[about & ~true]
        at_end = (others["mode"] - 0.5).abs() > 0.5 - 1 / BINS
        by_sites = true[about].groupby(fits["sites"]).mean().reindex(table.index.unique("sites"))
        rows[statement] = {
            "finding": next((t for least, t in _FINDINGS.items() if share >= least), "not tested"),
            "fits": int(about.sum()),
            "share": share,
            **{f"{sites} sites": value for sites, value in by_sites.items()},
            "exceptions": len(others),
            "mode_at_end": int(at_end.sum()),
            "typical_gap": others["mode_minus_mle"].abs().median() if len(others) else np.nan,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("statement")


def sentences(statements: pd.DataFrame) -> Iterator[str]:
    """Say which statements hold, and how the posterior differs where they do not."""
    for statement, row in statements.iterrows():
        text = f"{statement}: {row['finding']}"
        if row["fits"]:
            text += f"; true in {row['fits'] - row['exceptions']:,} of {row['fits']:,} fits"
        if row["exceptions"]:
            sizes = row.filter(like=" sites").dropna()
            if len(sizes) > 1:
                text += f" ({', '.join(f'{share:.0%} at {n}' for n, share in sizes.items())})"
            text += (
                f". In the other {row['exceptions']:,} the mode is typically "
                f"{row['typical_gap']:.2f} from the MLE"
            )
            if row["mode_at_end"]:
                text += f", and in {row['mode_at_end']:,} of them it is piled at ψ = 0 or 1"
        yield f"{text}."
