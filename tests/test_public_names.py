"""What users can call says what it takes and what it gives."""

import inspect
import re
from dataclasses import is_dataclass

import pytest

import occuprior as op
from occuprior.loading import CLASSES


def public():
    tops = {f"op.{name}": getattr(op, name) for name in op.__all__}
    tops |= {f"op.priors.{name}": getattr(op.priors, name) for name in op.priors.__all__}
    for name, value in (tops | CLASSES).items():
        if inspect.isclass(value) and not issubclass(value, Exception):
            for member, method in inspect.getmembers(value, inspect.isroutine):
                ours = str(getattr(method, "__module__", "")).startswith("occuprior")
                if ours and not member.startswith("_") and value is not op.Occupancy:
                    yield f"{name}.{member}", method
        if callable(value) and name in tops and not name.endswith(("Error", "Warning")):
            yield name, value


def faults(value):
    text, signature = inspect.getdoc(value) or "", inspect.signature(value)
    section = text.partition("Parameters\n---")[2]
    for name, parameter in signature.parameters.items():
        starred = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        named = re.search(rf"\b{name}\b", section) or (starred and section)
        if name not in ("self", "cls") and not named:
            yield f"parameter {name}"
    gives = not inspect.isclass(value) and signature.return_annotation not in (None, "None")
    if gives and "Returns\n---" not in text:
        yield "Returns"


def test_parameters_and_results_are_documented():
    made_for_users = [(n, v) for n, v in public() if not (is_dataclass(v) and n in CLASSES)]
    assert len(made_for_users) > 83
    assert not {name: found for name, value in made_for_users if (found := list(faults(value)))}


@pytest.mark.parametrize(("name", "value"), [each for each in public() if ".plot" in each[0]])
def test_figures_name_their_arguments(name, value):
    kinds = {parameter.kind for parameter in inspect.signature(value).parameters.values()}
    assert inspect.Parameter.VAR_POSITIONAL not in kinds
    # These two hand their options to ArviZ.
    assert inspect.Parameter.VAR_KEYWORD not in kinds or name.endswith(("_rank", "_trace"))
