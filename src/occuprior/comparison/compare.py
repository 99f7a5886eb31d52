"""Compare two occupancies with a Bayes factor."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import pandas as pd

from occuprior.comparison import choices, inputs, uniform
from occuprior.comparison.result import Comparison
from occuprior.comparison.table import ComparisonTable
from occuprior.errors import PriorError, PriorWarning, warn
from occuprior.priors import Beta, from_counts


def compare_occupancy(
    *data: Any,
    prior: Any = None,
    priors: Any = None,
    null: Literal["directional", "point"] = "directional",
    shared_prior: Any = None,
    groups: Sequence[Any] | None = None,
    group: Hashable = "group",
    species: Any = None,
    occupied: Hashable = None,
    sites: Hashable = None,
) -> Any:
    """Test whether one group of sites has a higher occupancy than another.

    The Bayes factor for H1: θ1 > θ2 against H0: θ1 ≤ θ2 is the posterior odds over the prior odds
    (Bustamante et al. 2023, equations 3–6). "Not seen" counts as absent; with repeat visits, use
    `compare_corrected`.

    Parameters
    ----------
    *data
        Two groups, each as a tuple (occupied, sites) or as one 0/1 value per site; or one table.
    prior
        One prior for both groups ("uniform" by default), a pair, or a mapping from group names.
        For a table, also a mapping from species to any of these.
    priors
        Several such choices to try in turn: a list, or a mapping from labels.
    null
        "point" tests H1: θ1 ≠ θ2 against H0: θ1 = θ2, at prior odds of 1.
    shared_prior
        The prior of the common θ under the point null. Needed when the groups' priors differ.
    groups
        The names of groups 1 and 2. In a table it picks and orders them; by default they are
        sorted.
    group, species, occupied, sites
        Columns of the table, which by default have these names. Without a column of sites, each
        row is one site and `occupied` is 0 or 1. `species` may instead list one 0/1 column per
        species.

    Returns
    -------
    Comparison or ComparisonTable
        A table when the data have species or `priors` is given.

    Examples
    --------
    >>> result = compare_occupancy((40, 132), (30, 132), prior="jeffreys")
    >>> round(result.bf10, 1), result.evidence
    (11.3, 'strong evidence for H1')
    """
    if len(data) == 1 and isinstance(data[0], pd.DataFrame):
        counts = inputs.from_table(data[0], group, species, occupied, sites, groups)
    else:
        counts = inputs.from_groups(data, groups)
    if priors is not None and prior is not None:
        raise PriorError("Give prior= for one choice or priors= for several, not both.")
    one_choice = priors is None
    if one_choice:
        priors = ["uniform" if prior is None else prior]
        if counts.species is inputs.ONE_SPECIES:
            pair = choices.resolve_pair(priors[0], counts.groups)
            shared = choices.null_prior(null, shared_prior, pair)
            result = Comparison.of(counts.groups, counts.of(0), pair, shared)
            for conflict in result.conflicts:
                warn(conflict, PriorWarning)
            if result.prior_driven:
                warn(uniform.describe(result.log_bf10, result.uniform_log_bf10), PriorWarning)
            return result
    pairs = choices.labelled(priors, counts)
    nulls = {name: choices.null_priors(null, shared_prior, pairs[name], counts) for name in pairs}
    table = ComparisonTable(counts, pairs, nulls if null == "point" else None)
    if flagged := table.flagged("conflict"):
        warn(
            f"Prior and data conflict for {flagged}. Check that those priors apply here, or "
            "discount them.",
            PriorWarning,
        )
    # With several choices, the differences between them are the result that was asked for.
    if one_choice and (flagged := table.flagged("prior_driven")):
        warn(
            f"The priors decide the result for {flagged}: uniform priors give another grade of "
            "evidence. Report both; the table has them as log_bf10 and uniform_log_bf10.",
            PriorWarning,
        )
    return table


def priors_from_table(
    earlier: pd.DataFrame,
    *,
    discount: float = 1,
    base: Any = "uniform",
    source: str | None = None,
    **columns: Any,
) -> dict[Any, Any]:
    """Turn an earlier survey into a Beta prior for each species and group.

    Parameters
    ----------
    earlier : DataFrame
        A table as `compare_occupancy` takes it.
    discount, base, source
        As in `priors.from_counts`.
    **columns
        `group`, `species`, `occupied`, `sites` and `groups`, as in `compare_occupancy`.

    Returns
    -------
    dict
        Priors by species and then by group, or by group alone if the table has no species.
        `compare_occupancy` takes it as its `prior`.

    Examples
    --------
    >>> from occuprior.comparison import simulated_plants
    >>> found = priors_from_table(simulated_plants("earlier"), source="Simulated")
    >>> sorted(found["Fictaria alba"])
    ['coast', 'valley']
    """
    if not isinstance(earlier, pd.DataFrame):
        raise PriorError("The earlier survey must be a table. For counts, use priors.from_counts.")
    counts = inputs.from_table(earlier, **columns)
    found: dict[Any, dict[str, Beta]] = {
        species: {
            name: from_counts(*count, discount=discount, base=base, source=source)
            for name, count in zip(counts.groups, counts.of(row), strict=True)
        }
        for row, species in enumerate(counts.species)
    }
    return found.popitem()[1] if counts.species is inputs.ONE_SPECIES else found
