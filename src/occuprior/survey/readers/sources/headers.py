"""Finding the table among titles, units, footnotes and empty rows."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
import pandas as pd

from occuprior.errors import SurveyError
from occuprior.survey.levels import TRUTH
from occuprior.survey.readers.sources.sheets import Merge
from occuprior.survey.readers.sources.totals import TOTALS
from occuprior.survey.readers.table import MISSING, SITE_NAMES, Options, Table, key
from occuprior.survey.readers.values.cells import tidy
from occuprior.survey.readers.values.dates import DATE

HEAD = 100  # the header is looked for among this many rows
_VALUE = re.compile(r"[-+.]*\d[-+\d.,:/ ]*(e[-+]?\d+)?", re.IGNORECASE)
_UNIT = re.compile(r"\(.*\)|\[.*\]")

type Row = list[str]


def find_table(
    grid: pd.DataFrame,
    name: str,
    options: Options,
    header: int | bool | None,
    separator: str = "",
    lengths: Callable[[], np.ndarray] | None = None,
    merges: Sequence[Merge] = (),
) -> Table:
    """Cut the table out of a grid of text. `lengths` counts the cells that each row came with."""
    grid = pd.DataFrame({column: cells.str.strip() for column, cells in grid.items()})
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    filled = (grid != "").to_numpy()
    if not filled.any():
        raise SurveyError(f"{name} is empty.")
    used = filled.any(1) & ~grid[0].str.match("```|sep=").to_numpy()
    numbers = np.flatnonzero(used)
    columns = np.flatnonzero(filled.any(0))
    top_rows = grid.iloc[: numbers[:HEAD].max(initial=0) + 1]
    head = [[tidy(c) for c in row] for row in top_rows.iloc[numbers[:HEAD], columns].to_numpy()]
    if not head:
        raise SurveyError(f"{name} has no data rows.")

    if header is None:
        start, names = _find_header(head, name)
    elif header is False:
        start, names = _first_wide(head), None
    elif isinstance(header, int) and header - 1 in numbers[:HEAD]:
        start = int(np.searchsorted(numbers, header - 1)) + 1
        names = head[start - 1]
    else:
        raise SurveyError(f"{name}: header= must be the number of a row, from 1, or False.")
    top = numbers[start if names is None else start - 1]
    body = numbers[start:]
    if names and start < len(head) - 1 and _is_units(names, head[start], head[start + 1]):
        options.note(f"{name}: row {body[0] + 1} holds units and was left out.")
        body = body[1:]
    if len(columns) > 2 and len(breaks := np.flatnonzero(np.diff(body) > 1)):
        foot = body[breaks[-1] + 1 :]
        if (
            len(foot) <= 10
            and (filled[foot].sum(1) == 1).all()
            and grid.iloc[foot, columns[0]].str.contains(r": |\w \w+ \w").all()
        ):
            options.note(f"{name}: the remarks from row {foot[0] + 1} on were left out.")
            body = body[: -len(foot)]
    if not len(body):
        raise SurveyError(f"{name} has no data rows.")

    named = dict(zip(columns, names or [""] * len(columns), strict=True))
    has_values = filled[body[0] : body[-1] + 1].any(0)
    kept = [column for column in columns if named[column] or has_values[column]]
    labels = [named[column] for column in kept]
    for (row, column), (last_row, last_column) in merges:
        if body[0] <= row <= body[-1] and column < grid.shape[1]:
            grid.iloc[row : last_row + 1, column : last_column + 1] = grid.iat[row, column]
    if lengths and not filled[np.append(body, top), kept[-1]].all():
        counts = np.minimum(lengths(), kept[-1] + 1)
        row_names = names and (counts[body] == counts[top] + 1).all() and separator in "\t "
        if row_names and not grid[0].iloc[body].duplicated().any():
            labels = ["", *labels[:-1]]  # R's write.table gives its row names no heading
        elif len(ragged := _ragged(grid, body[counts[body] != counts[top]])):
            raise SurveyError(
                f"{name}, row {ragged[0] + 1}: it has {counts[ragged[0]]} cells, but row {top + 1} "
                f"has {counts[top]}. Give every row the same cells, with NA for a gap, and put "
                f"quotation marks around any value that holds {separator!r}."
            )
    frame = grid[kept].iloc[body[0] : body[-1] + 1]
    if len(frame) > len(body):
        frame = frame[used[body[0] : body[-1] + 1]]
    dropped = int(filled[top + bool(names) :].any(1).sum()) - len(body)
    make = partial(
        Table, name=name, options=options, separator=separator, dropped=dropped, typed=True
    )
    if not names:
        frame.columns = [str(i + 1) for i in range(len(labels))]
        return make(frame, headed=False)
    groups = [""] * len(kept)
    if start > 1 and numbers[start - 2] == top - 1:
        above = _group_labels(head[start - 2], head[start - 1], names, columns.tolist())
        groups = [above.get(int(column), "") for column in kept]
    frame.columns = _qualified([_heading(label, i) for i, label in enumerate(labels)], groups)
    over = {column: group for column, group in zip(frame.columns, groups, strict=True) if group}
    return make(frame, over=over)


def _ragged(grid: pd.DataFrame, uneven: np.ndarray) -> np.ndarray:
    """Of the rows with too few or too many cells, return those that are no totals."""
    return uneven[~grid[0].iloc[uneven].str.fullmatch(TOTALS).to_numpy()]


def _group_labels(upper: Row, lower: Row, names: Row, columns: list[int]) -> dict[int, str]:
    """Spread the labels above a header to the right, as far as an empty column."""
    count = sum(map(bool, upper))
    is_title = len(set(upper) - {""}) < 2 or (count < len(upper) and all(upper[:count]))
    is_merged = any(cell and cell != name for cell, name in zip(lower, names, strict=True))
    if is_title or is_merged or upper[0].startswith("#"):
        return {}
    labels: dict[int, str] = {}
    for column, label, heading in zip(columns, upper, lower, strict=True):
        if heading:
            labels[column] = label or labels.get(column - 1, "")
    return labels


def _qualified(headings: Row, groups: Row) -> Row:
    """Put their labels before headings that repeat, and then before all bare visit numbers."""
    counts = Counter(heading for heading, _ in set(zip(headings, groups, strict=True)))
    repeated = {heading for heading, count in counts.items() if count > 1}
    if any(map(str.isdigit, repeated)):
        repeated.update(filter(str.isdigit, headings))
    return [
        f"{group}.{heading}" if group and heading in repeated else heading
        for heading, group in zip(headings, groups, strict=True)
    ]


def _heading(label: str, position: int) -> str:
    """Name a column. An unnamed first column stays so, since it may hold row names."""
    if not label and position > 0:
        return f"column {position + 1}"
    return re.sub(r"^'(?=[-=+@])", "", label)


def _headed_width(row: Row, cells: int) -> int:
    """Count the columns that a header names. The column of row names needs no heading."""
    return cells if row[0] else cells + 1


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell) or re.fullmatch(DATE, cell))


def _is_word(cell: str) -> bool:
    return not (_is_value(cell) or cell.lower() in MISSING or cell.lower() in TRUTH)


def _wordy(row: Row) -> bool:
    # A column may well be called y or No, but not half of them.
    answers = sum(
        cell.lower() in ("yes", "no", "true", "false") or cell in ("NA", "-", ".") for cell in row
    )
    return any(map(_is_word, row)) and not any(map(_is_value, row)) and 2 * answers < len(row)


def _first_wide(head: list[Row]) -> int:
    """Skip titles: rows with words, and far fewer cells than the table has."""
    widths = [sum(map(bool, row)) for row in head]
    return next(
        i
        for i, row in enumerate(head)
        if 2 * widths[i] > max(widths) or not any(map(_is_word, row))
    )


def _find_header(head: list[Row], name: str) -> tuple[int, Row | None]:
    """Return where the data start, and the column names if there are any."""
    for i, (upper, lower) in enumerate(pairwise(head[:10])):
        if names := _merged(upper, lower):
            return i + 2, names
        # Below a complete header, rows that look like labels and visit numbers are data.
        if not any(all(row) and _wordy(row) for row in head[:i]) and _is_grouped(upper, lower):
            return i + 2, [cell or label for cell, label in zip(lower, upper, strict=True)]

    def score(row: Row) -> tuple[int, bool]:
        names_sites = any(key(cell) in SITE_NAMES for cell in row)
        return _headed_width(row, len(set(row) - {""})), names_sites

    widths = [sum(map(bool, row)) for row in head]
    data = (i for i, row in enumerate(head) if widths[i] == max(widths) and not _wordy(row))
    end = next(data, len(head))
    above = [
        i
        for i in range(end)
        if _wordy(head[i]) and 2 * _headed_width(head[i], widths[i]) > max(widths)
    ]
    if end < len(head) and score(head[end])[1] and not any(score(head[i])[1] for i in above):
        others = [row for row in head[end + 1 :] if score(row)[1]]
        if not others:
            return end + 1, head[end]
    if above := [i for i in above if widths[i] > 1 or max(widths) <= 2]:
        known = [i for i in above if score(head[i])[1] and head[i][0]]
        above = above[:2] if end == len(head) else above  # a table of words alone
        best = max(known[:1] if len(known) == 1 else above, key=lambda i: score(head[i]))
        grouped = best and widths[best - 1] > 1 and not head[best - 1][0].startswith("#")
        upper = head[best - 1] if grouped else head[best]
        return best + 1, [cell or over for cell, over in zip(head[best], upper, strict=True)]

    first = _first_wide(head)
    return (first + 1, head[first]) if _labels_visits(head[first:], name) else (first, None)


def _merged(upper: Row, lower: Row) -> Row | None:
    """Join names in merged cells to the visit numbers beneath them."""
    if lower[0] or not _wordy(upper) or "2" not in lower or sum(map(bool, upper)) < 2:
        return None
    expected = accumulate(upper, lambda count, cell: 1 if cell else count + 1, initial=0)
    if any(cell not in ("", str(n)) for cell, n in zip(lower, list(expected)[1:], strict=True)):
        return None
    stems = pd.Series([cell or None for cell in upper]).ffill()
    return [f"{stem}.{n}" if n else cell for stem, n, cell in zip(stems, lower, upper, strict=True)]


def _is_grouped(upper: Row, lower: Row) -> bool:
    """Say whether labels such as years stand over runs of visits, though either looks like data."""
    runs: list[Row] = []
    labels: Row = []
    for label, cell in zip(upper, lower, strict=True):
        if not runs or (label and label != labels[-1]):
            labels.append(label)
            runs.append([])
        runs[-1].append(cell)
    if len(set(labels)) < len(labels) or "0" in labels:
        return False
    if _wordy(lower):
        long_runs = [run for run in runs if len(set(run)) == len(run) > 1]
        return not _wordy(upper) and len({run[0] for run in long_runs}) < len(long_runs)
    numbered = [[cell for cell in run if _is_value(cell)] for run in runs]
    numbered = [run for run in numbered if run]

    def counts_up(cells: Row) -> bool:
        return cells == [str(i + 1) for i in range(len(cells))]

    in_order = all(map(counts_up, numbered)) or counts_up([*chain(*numbered)])
    return in_order and sum(len(run) > 1 for run in numbered) > 1


def _labels_visits(head: list[Row], name: str) -> bool:
    """Say whether a first row such as 1, 2, 3 or a row of dates is a header."""
    first, *rest = head
    values = [i for i, cell in enumerate(first) if _is_value(cell)]
    labels = [first[i] for i in values]
    below = {row[i].lower() for row in rest for i in values}
    if len(labels) < 2 or set(labels) <= {"0", "1"} or not rest:
        return False
    if all(re.fullmatch(DATE, label) for label in labels):
        return not any(re.fullmatch(DATE, cell) for cell in below)
    if labels not in ([str(n + start) for n in range(len(labels))] for start in (0, 1)):
        return False
    if len(labels) > 4 or not first[0] or below <= {"0", "1", *MISSING, *TRUTH}:
        return True
    raise SurveyError(
        f"{name}: the first row, {', '.join(first)}, could be visit numbers or data. "
        "Give its row number as header=, or header=False."
    )


def _is_units(names: Row, row: Row, following: Row) -> bool:
    cells = [cell for cell in row if cell not in MISSING]
    if not cells:  # only dashes: a site that was never visited, unless it should have an ID
        return not row[0] and key(names[0]) in SITE_NAMES
    if not any(map(_is_value, following)):
        return False
    return all(map(_UNIT.fullmatch, cells)) or (row[0] in MISSING and all(map(_is_word, cells)))
