"""Read PreliZ and pymc-extras priors by their attributes, without importing either."""

from typing import Any

from occuprior.errors import PriorError, listing
from occuprior.priors.base import Prior, number
from occuprior.priors.families import Beta, Cauchy, Laplace, Logistic, Normal, StudentT, Uniform

# Both libraries use PyMC's names. None marks a parameter for which PyMC has no default.
_FAMILIES: dict[str, tuple[type[Prior], dict[str, Any]]] = {
    "Normal": (Normal, {"mu": 0, "sigma": 1}),
    "StudentT": (StudentT, {"nu": None, "mu": 0, "sigma": 1}),
    "Logistic": (Logistic, {"mu": 0, "s": 1}),
    "Cauchy": (Cauchy, {"alpha": None, "beta": None}),
    "Laplace": (Laplace, {"mu": None, "b": None}),
    "Uniform": (Uniform, {"lower": 0, "upper": 1}),
    "Beta": (Beta, {"alpha": None, "beta": None}),
}


def _counterpart(name: str) -> tuple[type[Prior], dict[str, Any]]:
    if name not in _FAMILIES:
        raise PriorError(
            f"A {name} prior cannot be converted; only {listing(_FAMILIES)} can. "
            "Add other families with priors.register_family."
        )
    return _FAMILIES[name]


def from_preliz(dist: Any) -> Prior:
    """Convert a PreliZ distribution.

    Parameters
    ----------
    dist : PreliZ distribution
        Of a built-in family, with values for its parameters.

    Returns
    -------
    Prior
    """
    name = type(dist).__name__
    family, wanted = _counterpart(name)
    if not dist.is_frozen:
        raise PriorError(f"The PreliZ {name} has no parameter values yet.")
    return family(*(getattr(dist, key) for key in wanted))


def from_pymc_extras(prior: Any) -> Prior:
    """Convert a pymc-extras `Prior` whose parameters are plain numbers.

    Parameters
    ----------
    prior : pymc_extras.prior.Prior
        Of a built-in family, with no transform or dims.

    Returns
    -------
    Prior
    """
    kind = type(prior).__name__
    name = prior.distribution if kind == "Prior" else kind
    family, wanted = _counterpart(name)
    if prior.transform or prior.dims:
        raise PriorError(
            f"{prior} has a transform or dims, which would be lost. Give the prior of one "
            "coefficient on the logit scale."
        )
    given = {
        key: number(value, f"{key} of the {name} prior (hyperpriors are not supported)")
        for key, value in prior.parameters.items()
    }
    for key in given.keys() & {"tau", "lam"}:
        if "sigma" not in given:
            given["sigma"] = number(given.pop(key), key, positive=True) ** -0.5
    if family is Beta and given.keys() in ({"mu", "sigma"}, {"mu", "nu"}):
        mean = given["mu"]
        size = given.get("nu")
        if size is None:
            size = mean * (1 - mean) / number(given["sigma"], "sigma", positive=True) ** 2 - 1
        return Beta(mean * size, (1 - mean) * size)
    if unknown := given.keys() - wanted.keys():
        raise PriorError(f"Cannot convert {listing(sorted(unknown))} of {prior}.")
    return family(*(wanted | given).values())
