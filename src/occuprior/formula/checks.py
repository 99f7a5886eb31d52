"""Refusals of columns whose coefficients the data cannot tell apart."""

from collections.abc import Sequence

import numpy as np

from occuprior.errors import FormulaError, listing
from occuprior.formula.rows import Floats

_TOLERANCE = 1e-7  # the share of a column that must be its own, as in R's lm


def centre_and_scale(name: str, x: Floats) -> list[float]:
    """Return a covariate's mean and SD; or, if it has two values, what maps them to 0 and 1."""
    low, high = float(x.min()), float(x.max())
    if high - low <= 1e-14 * max(abs(low), abs(high)):
        raise FormulaError(f"{name} is constant ({low:g}) in the rows used. Leave it out.")
    if ((x == low) | (x == high)).all():
        return [low, high - low]
    unit = (x - low) / (high - low)  # squares of very large or small units would overflow
    return [float(x.mean()), float(unit.std(ddof=1)) * (high - low)]


def check_rank(values: Floats, names: Sequence[str]) -> None:
    """Refuse a design matrix that is not of full rank, naming the columns at fault."""
    rows, columns = values.shape
    if rows < columns:
        raise FormulaError(f"It has {columns} coefficients, but there are only {rows} rows to fit.")
    gram = values.T @ values
    norms = np.sqrt(gram.diagonal())
    if not norms.all():
        empty = listing(name for name, norm in zip(names, norms, strict=True) if not norm)
        raise FormulaError(f"{empty} is 0 in every row used: that combination never occurs.")
    # Most designs are clearly of full rank, which the small matrix shows sooner than a QR would.
    if np.linalg.eigvalsh(gram / np.outer(norms, norms))[0] > 1e-9:
        return
    r = np.linalg.qr(values / norms, mode="r")
    if (dependent := np.abs(r.diagonal()) < _TOLERANCE).any():
        j = int(dependent.argmax())
        weights = np.linalg.solve(r[:j, :j], r[:j, j])
        others = listing(names[i] for i in np.flatnonzero(np.abs(weights) > 1e-5).tolist())
        raise FormulaError(
            f"{names[j]} is collinear with {others} in the rows used, so their effects cannot be "
            "told apart. Leave one out."
        )
