"""What a sensitivity study did and found, for the methods section of a manuscript."""

from collections.abc import Iterator

from occuprior.design.submodel import DEFAULTS
from occuprior.results.methods import prior_text
from occuprior.studies.sensitivity.own_verdict import DEFAULT, HEAVY, OwnVerdict
from occuprior.studies.sensitivity.shifts import group_sds
from occuprior.studies.sensitivity.vague_verdict import VagueVerdict
from occuprior.wording import joined


def _own(verdict: OwnVerdict) -> Iterator[str]:
    others = []
    for label, fit in verdict.others.items():
        sds = any(group_sds(fit.model.data))
        if label.startswith(DEFAULT):
            table = fit.model.prior_table()
            kinds = {"intercept": "intercepts", "slopes": "slopes", "sd": "SDs"}
            used = [
                f"{prior_text(DEFAULTS['logit'][key], key == 'sd')} for {noun}"
                for key, noun in kinds.items()
                if str(DEFAULTS["logit"][key]) in set(table["prior"])
            ]
            others.append(f"the fit under {label} ({', '.join(used)})")
        else:
            scale = label.removeprefix(str(HEAVY))
            also = " and, truncated at zero, for every SD" if sds else ""
            others.append(f"the fit with {prior_text(HEAVY)} for every coefficient{scale}{also}")
    if verdict.mle and verdict.fit and not verdict.fit.model.notes:
        others.insert(0, "the maximum-likelihood estimates")
    if others:
        compared = joined(f"with {other}" for other in others)
        yield f"To see whether our priors drove the result, we compared it {compared}."
    yield {
        True: "The result depended on our priors.",
        False: "Our priors did not drive the result.",
        None: "[This check was inconclusive, as not every fit could be trusted.]",
    }[verdict.answer]


def _vague(verdict: VagueVerdict) -> Iterator[str]:
    if not verdict.fits:
        return
    priors = [prior_text(verdict.priors[label]) for label in verdict.fits]
    yield (
        f"Following Northrup & Gerber (2018), we also refitted the model with {joined(priors)} in "
        f"turn as the prior of {joined(verdict.vary)}, and compared mean {next(iter(verdict.data.submodels))}, "
        "its value at each site and any effects of covariates with those under "
        f"{prior_text(verdict.priors[verdict.baseline])}."
    )
    if narrow := list(verdict.kinds.index[verdict.kinds.isin(["tight", "too narrow"])]):
        texts = joined(prior_text(verdict.priors[label]) for label in narrow)
        yield f"We did not count {texts}, being too narrow to stand for a vague prior."
    yield {
        True: "Wide priors changed the result.",
        False: f"Wide priors, up to an SD of about {verdict.widest:.4g}, changed little.",
        None: "[This check was inconclusive.]",
    }[verdict.answer]


def study_sentences(own: OwnVerdict, vague: VagueVerdict) -> str:
    """Return one paragraph on both questions."""
    sentences = [*_own(own), *_vague(vague)]
    if problems := own.problems | vague.problems:
        sentences.append(f"[The fit failed, or failed its diagnostics, under {joined(problems)}.]")
    return " ".join(sentences)
