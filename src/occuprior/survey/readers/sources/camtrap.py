"""Camtrap DP packages (Bubnicki et al. 2024), as a folder, a descriptor or a zip file."""

import json
import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from occuprior.errors import SurveyError
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Options, Table, as_list, key

_DESCRIPTOR = "datapackage.json"
_TABLES = ("observations", "deployments")


def is_folder(source: Any) -> bool:
    """Say whether this is the path of a package's folder or descriptor."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return path.suffix.lower() == ".json" or os.path.isdir(path)  # noqa: PTH112 (never raises)


def open_folder(path: Path, options: Options, species: Any) -> tuple[Table, Table, Any]:
    """Return the observations, the deployments and the scientific names of the species."""
    folder, descriptor = (path, path / _DESCRIPTOR) if path.is_dir() else (path.parent, path)
    described = (
        File.open(descriptor, options) if descriptor == path or descriptor.exists() else None
    )
    return _read(described, lambda name: File.open(folder / name, options), species)


def open_zip(file: File, species: Any) -> tuple[Table, Table, Any] | None:
    """Do the same for a zip file, if it holds a package."""
    members = [PurePosixPath(name) for name in file.archive.namelist()] if file.archive else []
    marks = [member for member in members if member.name in (_DESCRIPTOR, "deployments.csv")]
    if not marks:
        return None
    folder = marks[0].parent

    def member(name: str) -> File:
        return File(name, file.member(str(folder / name)), file.options)

    return _read(member(_DESCRIPTOR) if folder / _DESCRIPTOR in members else None, member, species)


def _read(
    descriptor: File | None, fetch: Callable[[str], File], species: Any
) -> tuple[Table, Table, Any]:
    paths = {name: f"{name}.csv" for name in _TABLES}
    scientific = {}
    if descriptor:
        try:
            package = json.loads(descriptor.text)
            listed = {resource["name"]: resource.get("path") for resource in package["resources"]}
            paths = {name: listed[name] for name in _TABLES}
            for taxon in package.get("taxonomic", ()):
                for name in taxon.get("vernacularNames", {}).values():
                    scientific[key(name)] = taxon["scientificName"]
        except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
            raise SurveyError(
                f"{descriptor.name} does not describe a Camtrap DP package with observations and "
                f"deployments ({type(error).__name__}: {error})."
            ) from None
    for name, path in paths.items():
        if not isinstance(path, str) or ":" in path or ".." in path or path[:1] in "/\\":
            raise SurveyError(
                f"The package keeps its {name} at {path!r}, which is not a file inside it. "
                "Save both tables, and give them to Survey.from_records."
            )
    observations, deployments = (fetch(path).table() for path in paths.values())
    return observations, deployments, [scientific.get(key(s), s) for s in as_list(species)] or None
