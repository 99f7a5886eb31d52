"""The cells of a workbook, as its user sees them."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from html import unescape
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from occuprior.survey.readers.values.cells import cell_text

# A formula that no spreadsheet has worked out. One that gave empty text is marked t="str".
_UNCOMPUTED = re.compile(
    rb'<c(?![^>]*t="str")[^>]*\br="([A-Z]+)(\d+)"[^>]*>'
    rb"<f\b[^>]*?(?:/>|>([^<]*)</f>)(?:<v ?/>|<v></v>)?</c>"
)

type Merge = tuple[tuple[int, int], tuple[int, int]]  # first and last (row, column), from 0


@dataclass
class Sheet:
    """A sheet's rows, and the ranges in which one value stands for several cells."""

    rows: list[list[Any]]
    merges: list[Merge]

    def grid(self) -> pd.DataFrame:
        """Return the cells as text, with errors such as #REF! written out."""
        from python_calamine import CellError

        texts = [
            [cell.value if isinstance(cell, CellError) else cell_text(cell) for cell in row]
            for row in self.rows
        ]
        return pd.DataFrame(texts, dtype="str").fillna("")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1]))


def extent(xml: bytes) -> tuple[int, int]:
    """Count the rows and columns of an .xlsx sheet without building it."""
    cells = re.findall(rb'\br="([A-Z]+)(\d+)"[^>/]*>', xml)
    columns = map(_column_number, {letters for letters, _ in cells})
    return max((int(row) for _, row in cells), default=0), max(columns, default=0)


def read_sheets(data: bytes, with_merges: bool) -> dict[str, Sheet]:
    """Read every sheet of a workbook."""
    from python_calamine import CalamineWorkbook

    book, sheets = CalamineWorkbook.from_filelike(io.BytesIO(data)), {}
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=with_merges)
        rows = sheet.to_python(False, preserve_errors=True)
        sheets[name] = Sheet(rows, sheet.merged_cell_ranges if with_merges else [])
    return sheets


def show_formulas(sheets: dict[str, Sheet], member: Callable[[str], bytes]) -> None:
    """Write out the formulas of an .xlsx file that have no stored value, and so look empty."""
    links = ElementTree.fromstring(member("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for entry in ElementTree.fromstring(member("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        link = next((value for name, value in entry.items() if name.endswith("}id")), None)
        target = targets.get(link, "")
        xml = member(target[1:] if target.startswith("/") else f"xl/{target}")
        for letters, number, formula in _UNCOMPUTED.findall(xml) if b"<f" in xml else ():
            rows, row, column = (
                sheets[entry.attrib["name"]].rows,
                int(number),
                _column_number(letters),
            )
            rows.extend([] for _ in range(row - len(rows)))
            rows[row - 1].extend([""] * (column - len(rows[row - 1])))
            rows[row - 1][column - 1] = f"={unescape(formula.decode(errors='replace'))}"
