"""From the values on the page to what it shows, and the Python that shows the same."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from occuprior.comparison import compare_occupancy
from occuprior.display import Block
from occuprior.errors import OccupriorError, PriorError, SurveyError
from occuprior.explorer.uploads import ELSEWHERE, read_options, read_upload
from occuprior.explorer.views import estimates, plot_estimates
from occuprior.models import OccupancyModel
from occuprior.priors import resolve
from occuprior.survey import Survey, read_survey, simulate

MOST_SITES = 100_000
MOST_CELLS = 1_000_000
LONGEST_NAME = 30  # the page may send megabytes, and a name is drawn in the figure
DPI = 150

_IMPORTS = "import matplotlib.pyplot as plt\nimport occuprior as op"


@dataclass
class Outcome:
    """What went wrong in a step, if anything."""

    error: str = ""
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep the warnings and the error of a step, in place of raising them."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except OccupriorError as error:
                self.error = str(error)
            except Exception as error:
                logging.getLogger(__name__).exception("The explorer met a fault")
                self.error = f"This could not be computed ({type(error).__name__}: {error})."
        found = (str(w.message) for w in caught if issubclass(w.category, UserWarning))
        self.warnings = list(dict.fromkeys([*self.warnings, *found]))


@dataclass
class Data(Outcome):
    """A survey, the call that makes it, and ψ and p if it is simulated."""

    survey: Survey | None = None
    code: str = ""
    truth: tuple[float, float] | None = None


@dataclass
class Screen(Outcome):
    """One tab's results. There are none if `error` is set."""

    picture: bytes = b""
    blocks: Sequence[Block] = ()
    code: str = ""


def _call(function: Callable[..., Any], *values: Any, **options: Any) -> str:
    """Write a call of a public function. Every value goes through repr."""
    arguments = [*map(repr, values), *(f"{name}={value!r}" for name, value in options.items())]
    if len(inside := ", ".join(arguments)) > 60:
        inside = "".join(f"\n    {argument}," for argument in arguments) + "\n"
    return f"op.{function.__name__}({inside})"


def _filled(values: Mapping[str, Any]) -> None:
    for label, value in values.items():
        if value is None or not str(value).strip():
            raise OccupriorError(f"Fill in {label}.")


def _check_priors(texts: Mapping[str, str]) -> None:
    """Say which box a faulty prior is in."""
    for owner, text in texts.items():
        _filled({f"the prior of {owner}": text})
        try:
            resolve(text)
        except PriorError as error:
            raise PriorError(f"The prior of {owner}: {error}") from None


def _check_size(sites: float, visits: float) -> None:
    if sites > MOST_SITES or (sites > 0 and sites * visits > MOST_CELLS):
        raise SurveyError(
            f"{sites:,} sites × {visits:,} visits is over the explorer's limit of {MOST_SITES:,} "
            f"sites and {MOST_CELLS:,} sites × visits. {ELSEWHERE}"
        )


def picture(figure: Figure) -> bytes:
    """Return a figure as PNG, and close it."""
    try:
        figure.savefig(file := BytesIO(), format="png", dpi=DPI, pil_kwargs={"compress_level": 1})
    finally:
        plt.close(figure)
    return file.getvalue()


def simulated(sites: Any, visits: Any, psi: Any, p: Any, seed: Any) -> Data:
    """Simulate a survey."""
    data = Data(truth=(psi, p))
    with data.watching():
        _filled({"the number of sites": sites, "the number of visits": visits, "the seed": seed})
        _check_size(sites, visits)
        options = {"sites": sites, "visits": visits, "psi": psi, "p": p, "seed": seed}
        data.survey, data.code = simulate(**options), _call(simulate, **options)
    return data


def uploaded(name: str, content: bytes | None, typed: Mapping[str, str]) -> Data:
    """Read an upload with the options that were typed."""
    data = Data()
    with data.watching():
        options = read_options(typed)
        season = options.pop("only_season", None)
        survey = read_upload(name, content, options, season)
        _check_size(len(survey.sites), len(survey.visits))
        data.survey, data.code = survey, _call(read_survey, name, **options)
        if season is not None:
            data.code += f".subset(seasons={season!r})"
    return data


def occupancy_screen(data: Data, psi_prior: str, p_prior: str, seed: Any) -> Screen:
    """Fit the model without covariates."""
    screen = Screen(data.error, data.warnings)
    if data.survey is None:
        return screen
    with screen.watching():
        _filled({"the seed": seed})
        _check_priors({"ψ": psi_prior, "p": p_prior})
        priors = {"occupancy.intercept": psi_prior, "detection.intercept": p_prior}
        model = OccupancyModel(data.survey, priors=priors)
        fit, mle = model.fit(seed=seed, progress=False, quiet=True), model.mle(quiet=True)
        screen.warnings = [*screen.warnings, *mle.notes, *fit.problems]
        truth = {"truth": data.truth} if data.truth else {}
        screen.picture = picture(plot_estimates(fit, mle, **truth))
        about = [block for block in data.survey.display_blocks() if isinstance(block, str)]
        screen.blocks = [estimates(fit, mle).round(6), *about]
        screen.code = f"""{_IMPORTS}
from occuprior.explorer.views import estimates, plot_estimates

survey = {data.code}
priors = {priors!r}
model = op.OccupancyModel(survey, priors=priors)
fit, mle = model.fit(seed={seed!r}), model.mle()
print(estimates(fit, mle).round(6), survey, *mle.notes, sep="\\n")
figure = plot_estimates(fit, mle{f", truth={data.truth!r}" if truth else ""})
plt.show()
"""
    return screen


def comparison_screen(
    groups: tuple[str, ...],
    counts: Sequence[tuple[Any, Any]],
    priors: tuple[str, ...],
    null: str,
    shared_prior: str,
) -> Screen:
    """Compare two groups, each with its (occupied, sites)."""
    screen = Screen()
    with screen.watching():
        _filled({"the name of group 1": groups[0], "the name of group 2": groups[1]})
        if max(map(len, groups)) > LONGEST_NAME:
            raise OccupriorError(f"A group's name may have {LONGEST_NAME} characters at most.")
        for name, (occupied, sites) in zip(groups, counts, strict=True):
            _filled({f"the occupied sites of {name}": occupied, f"the sites of {name}": sites})
        _check_priors(dict(zip(groups, priors, strict=True)))
        options: dict[str, Any] = {"groups": groups, "prior": priors, "null": null}
        if null == "point" and shared_prior.strip():
            _check_priors({"the common occupancy": shared_prior})
            options["shared_prior"] = shared_prior
        result = compare_occupancy(*counts, **options)
        screen.picture, screen.blocks = picture(result.plot()), result.display_blocks()[1:]
        screen.code = f"""{_IMPORTS}

result = {_call(compare_occupancy, *counts, **options)}
print(result)
figure = result.plot()
plt.show()
"""
    return screen
