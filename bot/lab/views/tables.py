"""The lab's views for a terminal. Text goes in as `Text`, so that none is read as markup."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.color import Color
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from ....config.language import tr
from ....strategies.errors import clip
from ..comparison import Comparison, Entry
from ..explanation import Explanation, Row
from ..labels import percent, visible
from . import palette, sentences
from .sections import sections

_CELL, _LONGEST_VALUE = 7, 11
_LEAST_COLUMN = 26
_FOCUS = Style(color="bright_white", bgcolor=Color.from_rgb(*palette.ACCENT), bold=True)


def explanation_table(explanation: Explanation, index: int | None, colour: bool) -> Group:
    """The reply and the table of one token or, without an index, the reply alone."""
    if colour:
        overview = [_shaded_reply(explanation, index), _legend()]
    else:
        overview = [Text(sentences.annotated(explanation))]
    below = []
    for section in sections(explanation, index):
        below += [Text(f"\n{section.title}", "bold"), *map(Text, section.lines)]
    if index is None:
        return Group(*overview, Text(sentences.removals_text(explanation), "dim"), *below)
    if len(explanation.traces) == 1:
        return Group(_Candidates(explanation, index), *below)
    heading = Text(f"\n{sentences.heading(explanation, index)}", "bold")
    return Group(*overview, heading, _Candidates(explanation, index), *below)


def comparison_table(comparison: Comparison) -> Group:
    return Group(_SideBySide(comparison), Text(comparison.verdict))


class _Candidates:
    """A token's table. It goes on in a second one when the steps do not fit across."""

    def __init__(self, explanation: Explanation, index: int) -> None:
        self._rows = explanation.rows(index)
        self._counts = sentences.counts(explanation, index)
        self._headings = list(map(_heading, explanation.stages, explanation.values))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Table]:
        titles = [tr("candidate"), *self._counts, *(_title(row).plain for row in self._rows)]
        room = options.max_width - max(map(cell_len, titles)) - 1
        band: list[int] = []
        for stage in range(len(self._headings)):
            if band and sum(map(self._width, [*band, stage])) > room:
                yield self._table(band)
                band = []
            band.append(stage)
        yield self._table(band)

    def _width(self, stage: int) -> int:
        return max(_CELL, *map(cell_len, self._headings[stage].splitlines())) + 1

    def _table(self, stages: list[int]) -> Table:
        table = Table(box=None, show_footer=True, footer_style="dim", padding=(0, 0, 0, 1))
        table.add_column(tr("candidate") + "\n", "\n".join(self._counts), no_wrap=True)
        for stage in stages:
            footer = "\n".join(counts[stage] for counts in self._counts.values())
            table.add_column(Text(self._headings[stage]), footer, justify="right")
        for row in self._rows:
            table.add_row(_title(row), *(_cell(row, stage) for stage in stages))
        return table


class _SideBySide:
    """The compared replies in columns: all across if they fit, and otherwise in pairs."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        entries = self._comparison.entries
        across = len(entries) if options.max_width >= _LEAST_COLUMN * len(entries) else 2
        for start in range(0, len(entries), across):
            shown = entries[start : start + across]
            table = Table(box=box.SQUARE, expand=True, show_footer=True)
            for entry in shown:
                figures = Text("\n".join(map(visible, entry.figures)))
                table.add_column(Text(visible(entry.title)), figures, ratio=1, overflow="fold")
            table.add_row(*map(self._reply, shown))
            yield table

    def _reply(self, entry: Entry) -> Text:
        parting = self._comparison.highlighted(entry)
        text = Text()
        for index, piece in enumerate(entry.pieces):
            text.append(piece, _on(palette.HIGHLIGHT) if index == parting else None)
        return text


def _shaded_reply(explanation: Explanation, focus: int | None) -> Text:
    text = Text()
    for index, piece in enumerate(explanation.pieces):
        shade = _on(palette.surprise(explanation.probability(index)))
        text.append(piece, _FOCUS if index == focus else shade)
    return text


def _legend() -> Text:
    scale = [Text(f" {p:.0%} ", _on(palette.surprise(p))) for p in (1, 0.5, 0.1, 0.01)]
    return Text.assemble((tr("The darker, the less likely to the model:") + " ", "dim"), *scale)


def _heading(name: str, value: str) -> str:
    """A stage's name, and under it its value."""
    lines = name.replace("_", "_\n", 1) if len(name) > 11 else name
    return f"{lines}\n{clip(visible(value), _LONGEST_VALUE)}"


def _title(row: Row) -> Text:
    mark = f" ({sentences.mark(row)})" if row.mark else ""
    return Text(f"{row.number:>2} {row.label}{mark}", "bold" if mark else "")


def _cell(row: Row, stage: int) -> Text:
    if stage < len(row.probabilities):
        return Text(percent(row.probabilities[stage]))
    return Text(tr("removed"), "red") if stage == len(row.probabilities) else Text()


def _on(background: palette.Colour) -> Style:
    return Style(color=Color.from_rgb(*palette.INK), bgcolor=Color.from_rgb(*background))
