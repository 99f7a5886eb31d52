"""One description of an object, shown as text at a prompt and as HTML in a notebook."""

from collections.abc import Sequence
from html import escape

import pandas as pd

type Block = str | pd.DataFrame


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"


def table_html(table: pd.DataFrame, max_rows: int | None = 60) -> str:
    """Render a table with its text escaped."""
    with pd.option_context("display.max_colwidth", None):
        return table.to_html(float_format=_number, max_rows=max_rows, border=0, na_rep="")


def blocks_html(blocks: Sequence[Block]) -> str:
    """Render a title, then paragraphs of plain text and tables."""
    title, *rest = blocks
    body = "".join(
        f"<p>{escape(block)}</p>" if isinstance(block, str) else table_html(block) for block in rest
    )
    # The two classes stop Jupyter from typesetting users' text between dollar signs.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{escape(str(title))}</strong></p>{body}</div>"
    )


class Displayed:
    """Gives `repr` and `_repr_html_` to a class that defines `display_blocks`."""

    def display_blocks(self) -> Sequence[Block]:
        """Describe the object for display.

        Returns
        -------
        sequence of str and DataFrame
            A title, then paragraphs of plain text and tables.
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(
            block
            if isinstance(block, str)
            else block.to_string(float_format=_number, max_rows=60, na_rep="")
            for block in self.display_blocks()
        )

    def _repr_html_(self) -> str:
        return blocks_html(self.display_blocks())
