"""Camtrap DP packages (Bubnicki et al. 2024) and Wildlife Insights downloads, zipped or not."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pandas as pd

from occuprior.errors import SurveyError, listing
from occuprior.survey.readers.sources.files import File
from occuprior.survey.readers.table import Options, Table, as_list, key

_DESCRIPTOR = "datapackage.json"
_TABLES = ("observations", "deployments")

type Fetch = Callable[[str], File]


class Package(NamedTuple):
    """The tables of a study, and the scientific names behind each vernacular one."""

    records: Table
    deployments: Table
    scientific: Mapping[str, set[str]]

    def _name(self, name: Any) -> Any:
        found = self.scientific.get(key(name), {name})
        if len(found) > 1:
            raise SurveyError(
                f"{name!r} fits {listing(sorted(found))}. Give the scientific name in species=."
            )
        return next(iter(found))

    def translate(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the options with scientific names in place of vernacular ones."""
        given = dict(given)
        for option in ("species", "by_species"):
            if option in given and not isinstance(given[option], bool):
                given[option] = [self._name(name) for name in as_list(given[option])]
        if isinstance(limits := given.get("threshold"), Mapping):
            given["threshold"] = {self._name(name): limit for name, limit in limits.items()}
        return given


def is_folder(source: Any) -> bool:
    """Say whether this is the path of a package's folder or descriptor."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    return path.suffix.lower() == ".json" or os.path.isdir(path)  # noqa: PTH112 (never raises)


def open_folder(path: Path, options: Options) -> Package:
    """Read the package in a folder, or that of a descriptor."""
    folder, descriptor = (path, path / _DESCRIPTOR) if path.is_dir() else (path.parent, path)

    def fetch(name: str) -> File:
        return File.open(folder / name, options)

    if descriptor == path or descriptor.exists():
        return _described(File.open(descriptor, options), fetch)
    return _undescribed(str(path), [file.name for file in folder.glob("*")], fetch)


def open_zip(file: File) -> Package | None:
    """Read the package in a zip file, if it holds one."""
    members = [PurePosixPath(name) for name in file.archive.namelist()] if file.archive else []
    marks = (_DESCRIPTOR, "deployments.csv", "deployments.csv.gz")
    folders = sorted({member.parent for member in members if member.name in marks})
    if not folders:
        return None
    folder = folders[0]
    if not all(other.is_relative_to(folder) for other in folders):
        raise SurveyError(
            f"{file.name} holds several studies: {listing(map(str, folders))}. "
            "Unpack it, and give the folder of one."
        )

    def fetch(name: str) -> File:
        return File(name, file.member(str(folder / name)), file.options)

    if folder / _DESCRIPTOR in members:
        return _described(fetch(_DESCRIPTOR), fetch)
    return _undescribed(file.name, [m.name for m in members if m.parent == folder], fetch)


def _stacked(tables: list[Table]) -> Table:
    """Join the parts of a table. Each row keeps the number that it has in its own file."""
    if len(tables) == 1:
        return tables[0]
    return replace(
        tables[0],
        frame=pd.concat([table.frame for table in tables]).fillna(""),
        name=" + ".join(table.name for table in tables),
        dropped=sum(table.dropped for table in tables),
    )


def _undescribed(name: str, files: list[str], fetch: Fetch) -> Package:
    """Find the tables by their names. Wildlife Insights numbers the parts of a large one."""

    def read(stem: str) -> Table | None:
        parts = [file for file in files if re.fullmatch(rf"{stem}(_\d+)*\.csv(\.gz)?", file)]
        parts = [
            file for file in sorted(parts) if file.removesuffix(".gz") not in {*parts} - {file}
        ]
        return _stacked([fetch(file).table() for file in parts]) if parts else None

    deployments = read("deployments")
    records = read("observations") or _sequences_or_images(read("sequences"), read("images"))
    if records is None or deployments is None:
        raise SurveyError(
            f"{name} is neither a Camtrap DP package nor a Wildlife Insights download: it needs "
            "deployments.csv, and observations.csv, images.csv or sequences.csv."
        )
    return Package(records, deployments, {})


def _sequences_or_images(sequences: Table | None, images: Table | None) -> Table | None:
    """The images of a sequence only repeat its label. A download may hold projects of each kind."""
    if sequences is None or images is None:
        return sequences or images
    ids = [c for c in ("project_id", "deployment_id") if c in images.frame and c in sequences.frame]
    if not ids:
        return sequences
    theirs, ours = (pd.MultiIndex.from_frame(table.frame[ids]) for table in (sequences, images))
    if (repeated := ours.isin(theirs)).all():
        return sequences
    images = replace(images, frame=images.frame[~repeated], dropped=images.dropped + repeated.sum())
    frame = sequences.frame.rename(columns={"start_time": "timestamp"})
    return _stacked([replace(sequences, frame=frame), images])


def _described(descriptor: File, fetch: Fetch) -> Package:
    scientific: dict[str, set[str]] = {}
    try:
        package = json.loads(descriptor.text)
        listed = {resource["name"]: resource for resource in package["resources"]}
        paths = {name: as_list(listed[name].get("path")) or [None] for name in _TABLES}
        missing = {name: _missing_values(listed[name].get("schema")) for name in _TABLES}
        for taxon in package.get("taxonomic", ()):
            for name in taxon.get("vernacularNames", {}).values():
                scientific.setdefault(key(name), set()).add(taxon["scientificName"])
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise SurveyError(
            f"{descriptor.name} does not describe a Camtrap DP package with observations and "
            f"deployments ({type(error).__name__}: {error})."
        ) from None
    for name, parts in paths.items():
        for path in parts:
            if not isinstance(path, str) or ":" in path or ".." in path or path[:1] in "/\\":
                raise SurveyError(
                    f"The package keeps its {name} at {path!r}, which is not a file inside it. "
                    "Save both tables, and give them to Survey.from_records."
                )
    tables = []
    for name, parts in paths.items():
        table = _stacked([fetch(path).table() for path in parts])
        if missing[name]:
            table = replace(table, frame=table.frame.mask(table.frame.isin(missing[name]), ""))
        tables.append(table)
    return Package(tables[0], tables[1], scientific)


def _missing_values(schema: Any) -> list[str]:
    """Return the codes of a schema that is written out. The reader knows the standard's own."""
    codes = schema.get("missingValues", ()) if isinstance(schema, dict) else ()
    return [code["value"] if isinstance(code, dict) else code for code in codes]
