"""From a path, an open file or a frame to a Table."""

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError, listing, suggest
from occuprior.survey.limits import MAX_CELLS, MAX_VISITS, check_bytes
from occuprior.survey.readers.sources.headers import HEAD, find_table
from occuprior.survey.readers.sources.sheets import Sheet, extent, read_sheets, show_formulas
from occuprior.survey.readers.sources.totals import without_totals
from occuprior.survey.readers.table import Options, Table, key
from occuprior.survey.readers.values.cells import cell_text, tidy

# What spreadsheets save. With more candidates, short tables are often taken for something else.
_ENCODINGS = [
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "mac-roman", "cp1250", "cp1251",
    "cp1252", "cp1253", "cp1254", "cp1257", "cp932", "cp949", "gb18030",
]  # fmt: skip
# Survey.to_csv signs its heading by quoting the last name and not the first.
_EXPORTED = re.compile(r'[^"\n].*,"?(y|detected)\..*"\n')


@dataclass
class File:
    """The bytes of a file, and the name by which errors call it."""

    name: str
    data: bytes
    options: Options

    def __post_init__(self) -> None:
        if self.data.startswith(b"\x1f\x8b"):
            self.data = self._gunzipped()

    def _gunzipped(self) -> bytes:
        """Unpack in pieces, since the size that a gzip file states cannot be trusted."""
        unpacked = io.BytesIO()
        try:
            with gzip.open(io.BytesIO(self.data)) as stream:
                while piece := stream.read(2**24):
                    check_bytes(unpacked.tell() + len(piece), f"{self.name}, once unpacked,")
                    unpacked.write(piece)
        except (OSError, EOFError, zlib.error):
            raise SurveyError(f"{self.name} is damaged. Save or download it again.") from None
        return unpacked.getvalue()

    @classmethod
    def open(cls, source: Any, options: Options) -> "File":
        """Read a path or a file object."""
        if isinstance(source, File):
            return source
        if hasattr(source, "read"):
            name = getattr(source, "name", None)
            name = Path(name).name if isinstance(name, str) else "the file"
            data = source.read()
            check_bytes(len(data), name)
            return cls(name, data.encode() if isinstance(data, str) else data, options)
        if not isinstance(source, str | os.PathLike):
            raise SurveyError(
                f"Give a path, an open file or a DataFrame, not {type(source).__name__}."
            )
        path = Path(source).expanduser()
        try:
            check_bytes(path.stat().st_size, path.name)
            if not path.is_file():
                raise SurveyError(f"Cannot read {path}: it is not a file.")
            with path.open("rb") as stream:
                return cls.open(stream, options)
        except OSError as error:
            raise SurveyError(f"Cannot read {str(path)[:200]}: {error.strerror}.") from None

    @cached_property
    def text(self) -> str:
        """The content, with plain line ends."""
        import chardet

        encoding = (
            self.options.encoding
            or chardet.detect(
                self.data,
                max_bytes=len(self.data) + 1,
                include_encodings=_ENCODINGS,
                compat_names=False,
            )["encoding"]
        )
        try:
            text = self.data.decode(encoding) if encoding else None
        except (LookupError, UnicodeError) as error:
            raise SurveyError(
                f"{self.name} cannot be read as {encoding!r}: {error}. Give encoding=."
            ) from None
        if text is None or "\0" in text:
            raise SurveyError(
                f"{self.name} is not plain text in a known encoding. "
                "Save it as CSV or Excel, or give encoding=."
            )
        if not (self.options.encoding or text.isascii() or str(encoding).startswith("utf")):
            self.options.note(
                f"{self.name} is not UTF-8, and was read as {encoding}. If its accents look wrong, "
                "give encoding=, such as 'cp1252' (Western), 'cp1250' (Central European) or "
                "'mac_roman'."
            )
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        return text.removeprefix("\ufeff")

    @cached_property
    def archive(self) -> zipfile.ZipFile | None:
        """The members, if this is a zip file, as .xlsx files are."""
        if not self.data.startswith(b"PK\x03\x04"):
            return None
        try:
            archive = zipfile.ZipFile(io.BytesIO(self.data))
        except zipfile.BadZipFile:
            raise SurveyError(f"{self.name} is damaged. Save or download it again.") from None
        check_bytes(sum(member.file_size for member in archive.infolist()), self.name)
        return archive

    def member(self, name: str) -> bytes:
        """Unpack one member."""
        assert self.archive
        try:
            return self.archive.read(name)
        except Exception as error:
            raise SurveyError(f"{self.name}: cannot unpack {name} ({error}).") from None

    @cached_property
    def _workbook(self) -> dict[str, Sheet]:
        if not self.archive and not self.data.startswith(b"\xd0\xcf\x11\xe0"):
            return {}
        from python_calamine import CalamineError

        members = self.archive.namelist() if self.archive else []
        for name in members:
            if "worksheets/" in name:
                # One stray cell far away would make the whole rectangle up to it take memory.
                self._check_cells(*extent(self.member(name)))
        try:
            # calamine cannot see the merged cells of an .ods file.
            sheets = read_sheets(self.data, with_merges="content.xml" not in members)
            if "xl/workbook.xml" in members:
                show_formulas(sheets, self.member)
        except (CalamineError, ParseError) as error:
            raise SurveyError(f"{self.name} cannot be read as a workbook: {error}.") from None
        if not any(sheet.rows for sheet in sheets.values()):
            raise SurveyError(f"{self.name} is empty.")
        return sheets

    @property
    def sheets(self) -> dict[str, list[list[Any]]]:
        """The cells of each sheet. A text file has no sheets."""
        return {name: sheet.rows for name, sheet in self._workbook.items()}

    def _check_cells(self, rows: int, columns: int, most: int = MAX_CELLS) -> None:
        if rows * columns > most or columns > 5 * MAX_VISITS:
            raise SurveyError(
                f"{self.name} spans {rows:,} rows × {columns:,} columns, past the limit of "
                f"{most:,} cells or {5 * MAX_VISITS:,} columns. Delete stray cells."
            )

    def sheet_name(self, sheet: str | int | None) -> str:
        """Resolve a sheet's name, or its position from 0."""
        names = list(self.sheets)
        filled = [name for name in names if self.sheets[name]]
        if sheet is None and len(filled) == 1:
            return filled[0]
        if isinstance(sheet, int) and 0 <= sheet < len(names):
            return names[sheet]
        for name in sorted(names, key=lambda name: name != sheet):
            if sheet is not None and key(name) == key(sheet):
                return name
        problem = "several sheets" if sheet is None else f"no sheet {sheet!r}"
        hint = "" if sheet is None else suggest(str(sheet), names)
        raise SurveyError(
            f"{self.name} has {problem}.{hint} "
            f"Choose with sheet=, or as (file, sheet), among: {listing(names, 30) or 'none'}."
        )

    def table(self, sheet: str | int | None = None, header: int | bool | None = None) -> Table:
        """Find the table in the text or on a sheet."""
        if not self.sheets and sheet is None:
            table = self._delimited(header)
            table.exported = bool(_EXPORTED.match(self.text))
        else:
            sheet = self.sheet_name(sheet)
            cells, name = self._workbook[sheet], f"{self.name}, sheet {sheet!r}"
            table = find_table(cells.grid(), name, self.options, header, merges=cells.merges)
        return without_totals(table)

    def _delimited(self, header: int | bool | None) -> Table:
        data = self.text.encode()
        if not self.text or self.text.isspace():
            raise SurveyError(f"{self.name} is empty.")

        def lengths(separator: str, most: int | None = None) -> np.ndarray:
            lines = io.TextIOWrapper(io.BytesIO(data), "utf-8")
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            return np.fromiter(map(len, islice(rows, most)), int)

        def agreement(separator: str) -> int:
            widths = Counter(n for n in lengths(separator, HEAD) if n > 1)
            return max(widths.values(), default=0)

        def parse(width: int) -> pd.DataFrame:
            self._check_cells(data.count(b"\n"), width, 4 * MAX_CELLS)
            return pd.read_csv(
                io.BytesIO(data),
                sep=separator,
                names=range(width),
                dtype="str",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )

        try:
            # Commas come late: they may be decimal marks in a file of semicolons.
            separator = max("\t;|,", key=agreement)
            if 2 * agreement(separator) < np.count_nonzero(lengths(",", HEAD)):
                body = "\n".join(self.text[:100_000].strip().split("\n")[-5:])
                spaced = separator not in body and re.search(r' [01"]\S* ', body)
                if spaced:
                    separator = " "
                elif not agreement(separator):
                    separator = ","
            try:
                grid = parse(lengths(separator, HEAD).max())
            except pd.errors.ParserError:
                grid = parse(lengths(separator).max())
            return find_table(
                grid, self.name, self.options, header, separator, lambda: lengths(separator)
            )
        except (csv.Error, pd.errors.ParserError) as error:
            raise SurveyError(
                f"{self.name} is not a table ({str(error).strip()}). "
                "Look for a quotation mark that is never closed."
            ) from None


def load(source: Any, name: str, options: Options, book: File | None = None) -> Table:
    """Make a Table of a frame, an array, a file, a (file, sheet) pair or a sheet of `book`."""
    if isinstance(source, Table):
        return source
    if book and isinstance(source, str) and key(source) in map(key, book.sheets):
        return book.table(source)
    if isinstance(source, tuple) and len(source) == 2 and is_file(source[0]):
        return File.open(source[0], options).table(source[1])
    if is_file(source):
        return File.open(source, options).table()
    if hasattr(source, "to_pandas"):
        bare = [dim for dim in getattr(source, "dims", ()) if dim not in source.coords]
        source = source.to_pandas()
        if bare and source.index.name in bare:
            source = source.rename_axis(None)
    exported = "occuprior" in getattr(source, "attrs", {})
    headed = isinstance(source, pd.DataFrame | pd.Series | dict)
    try:
        if not headed and len({np.size(row) for row in source[:100_000]}) > 1:
            raise ValueError("its rows differ in length; fill them with NaN")
        frame = pd.DataFrame(source).copy(deep=False)
    except (TypeError, ValueError, IndexError) as error:
        raise SurveyError(f"Cannot read {name} as a table: {error}.") from None
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        frame.columns, headed = frame.columns + 1, False
    frame.columns = [
        tidy(".".join(map(cell_text, c)).strip(".") if isinstance(c, tuple) else cell_text(c))
        for c in frame.columns
    ]
    if frame.shape[1] and frame.columns[0] == "Unnamed: 0":
        frame = frame.rename(columns={"Unnamed: 0": ""})
    if levels := [
        level for level in frame.index.names if isinstance(level, str) and level not in frame
    ]:
        index = frame.index
        frame = frame.reset_index(levels).set_axis(index.set_names([None] * index.nlevels))
    frame.attrs = {}
    index_column = levels[0] if len(levels) == 1 else None
    table = Table(frame, name, options, is_file=False, headed=headed, index_column=index_column)
    table.exported = exported
    # Rows of bare numbers are joined by position, so none of them may go.
    labelled = headed and table.frame.dtypes.iloc[0] == "str" and len(table.columns) > 1
    return without_totals(table) if labelled else table


def is_file(source: Any) -> bool:
    """Say whether this is a path or an open file."""
    if isinstance(source, pd.DataFrame | pd.Series):
        return False
    return isinstance(source, str | os.PathLike | File) or hasattr(source, "read")
