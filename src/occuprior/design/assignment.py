"""Which prior goes with which coefficient."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from occuprior.errors import FormulaError, PriorError, suggest
from occuprior.formula import Design
from occuprior.priors import Prior, resolve
from occuprior.terms import SubmodelPriors
from occuprior.wording import joined


def targets(design: Design, name: str) -> tuple[int, list[int]]:
    """Return how specific a key is and what it covers, as positions in `parameter_names`.

    `name` is the key without its submodel. A more specific key wins over a less specific one.
    """
    size, compact = len(design.terms), "".join(name.split()).replace("`", "")
    if name == "intercept":
        if not design.intercepts.any():
            raise PriorError(f"The {design.submodel} formula {design.formula!r} has no intercept.")
        return 0, [j for j in range(size) if design.intercepts[j]]
    if name == "slopes":
        return 0, [j for j in range(size) if not design.intercepts[j]]
    if name == "sd" and design.random:
        return 0, list(range(size, size + len(design.random)))
    for j, grouping in enumerate("".join(name.split()) for name in design.random):
        if compact in (f"sd({grouping})", f"(1|{grouping})", f"1|{grouping}"):
            return 2, [size + j]
    try:
        columns = design.find_terms(name)
    except FormulaError as error:
        others = ["intercept", "slopes", *parameter_names(design)[size:]]
        raise PriorError(
            f"No prior can be keyed '{design.submodel}.{name}'. {error} "
            f"Other keys end in {', '.join(others)}."
        ) from None
    return 1 + (len(columns) == 1), list(columns)


def parameter_names(design: Design) -> list[str]:
    """Name what takes a prior: the columns, then the SDs."""
    return [*design.terms, *(f"sd({grouping})" for grouping in design.random)]


def read_priors(priors: Mapping[str, Any] | None, submodels: Collection[str]) -> dict[str, Prior]:
    """Check the form of each key, and turn each value into a prior."""
    if not isinstance(priors, Mapping | None):
        raise PriorError(
            f"priors must be a dict such as {{'{next(iter(submodels))}.intercept': "
            f"'normal(0, 2)'}}, not {priors!r}."
        )
    read = {}
    for key, value in (priors or {}).items():
        submodel, dot, _ = str(key).partition(".")
        if submodel not in submodels or not dot:
            starts = joined((f"'{name}.'" for name in submodels), "or")
            raise PriorError(
                f"The key {key!r} must be {starts} followed by 'intercept', "
                f"'slopes' or a term.{suggest(submodel, submodels) if dot else ''}"
            )
        try:
            read[key] = resolve(value)
        except PriorError as error:
            raise PriorError(f"{key}: {error}") from None
    return read


def _own(design: Design, priors: Mapping[str, Prior]) -> Iterator[tuple[int, list[int], str]]:
    for key in priors:
        submodel, _, name = key.partition(".")
        if submodel == design.submodel:
            yield *targets(design, name), key


def assign(
    design: Design, priors: Mapping[str, Prior], defaults: Mapping[str, Prior]
) -> SubmodelPriors:
    """Give every parameter of a submodel its prior."""
    chosen = [defaults["intercept" if level else "slopes"] for level in design.intercepts]
    chosen += [defaults["sd"]] * len(design.random)
    claimed: dict[tuple[int, int], str] = {}
    for rank, positions, key in sorted(_own(design, priors)):
        for position in positions:
            if (rival := claimed.setdefault((rank, position), key)) != key:
                name = parameter_names(design)[position]
                raise PriorError(f"{rival!r} and {key!r} both set the prior of {name}. Keep one.")
            chosen[position] = priors[key]
    size = len(design.terms)
    return SubmodelPriors(tuple(chosen[:size]), tuple(chosen[size:]))
