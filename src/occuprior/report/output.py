"""How a report is told from someone's own page."""

import os
from pathlib import Path

from occuprior.files import FileKind

_OPENING = b"<!doctype html"
_SIGNATURE = b"<footer>Written by occuprior "  # every release's pages must keep this
_TAIL = 2000  # bytes


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        opening = file.read(len(_OPENING))
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
        return opening == _OPENING and _SIGNATURE in file.read()


REPORT = FileKind("a report", _is_report)
