"""A survey's rows and covariates at each level."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from occuprior.design.submodel import LEVELS
from occuprior.errors import FormulaError, SurveyError, listing, suggest
from occuprior.survey import Survey


def covariate_names(survey: Survey) -> list[str]:
    return [*survey.site_covariates, *survey.visit_covariates, *survey.unreadable]


def one_season(survey: Survey) -> Survey:
    """Return a survey of sites and visits alone, or say which other axis stands in the way."""
    if not isinstance(survey, Survey):
        raise SurveyError(f"Expected a Survey, not {type(survey).__name__}. See Survey.from_wide.")
    axes = {"species": survey.species, "seasons": survey.seasons, "samples": survey.samples}
    others = {name: labels for name, labels in axes.items() if labels is not None}
    for name, labels in others.items():
        if len(labels) > 1:
            raise SurveyError(
                f"The survey has {len(labels):,} {name}, and this model is for one. Choose it, "
                f"as in survey.subset({name}={labels.tolist()[0]!r})."
            )
    return (
        survey.subset(**{name: labels[0] for name, labels in others.items()}) if others else survey
    )


def survey_index(survey: Survey, level: str) -> pd.Index:
    """Label every site, or every site and visit, whether it was surveyed or not."""
    if level == "site":
        return survey.sites
    return pd.MultiIndex.from_product([survey.sites, survey.visits])


def covariate_table(survey: Survey, level: str, variables: Iterable[str]) -> pd.DataFrame:
    """Return a survey's covariates as `Design.rows` takes them, with `site` and `visit` built in.

    The rows are in the order of `survey_index`.
    """
    variables, built_in = list(variables), list(LEVELS[level])
    by_site = survey.site_covariates
    own = list(by_site) if set(variables) <= set(by_site) else covariate_names(survey)
    for name in variables:
        if name in own or name in built_in:
            continue
        if name == "visit":
            raise FormulaError(
                "visit changes within a site, so it can be used for detection only, or for "
                "another submodel that has a value for each visit."
            )
        raise FormulaError(
            f"The survey has no covariate {name!r}.{suggest(name, own + built_in)} "
            f"It has: {listing(own, 30) or 'none'}."
        )
    read = survey.site_table if level == "site" else survey.visit_table
    table = read([name for name in variables if name in own])
    for name in (name for name in variables if name not in own):
        labels = survey.sites if name == "site" else survey.visits
        codes, times = np.arange(len(labels)), len(table) // len(labels)
        codes = codes.repeat(times) if name == "site" else np.tile(codes, times)
        table[name] = pd.Categorical.from_codes(codes, labels)
    return table


def survey_frame(survey: Survey, level: str, variables: Sequence[str]) -> pd.DataFrame:
    """Return `covariate_table` with `survey_index` as its index."""
    index = survey_index(survey, level)
    if not variables:
        return pd.DataFrame(index=index)
    return covariate_table(survey, level, variables).set_axis(index)
