"""An evaluation for a terminal."""

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ....config.language import tr
from ..evaluation.results import LETTERS, Measured, Results
from ..labels import visible
from . import evaluation_words as words


def evaluation_table(results: Results) -> Group:
    """The pipelines, a row for each metric and pipeline, and the findings in words."""
    legend = Table.grid(padding=(0, 2))
    legend.add_column(style="bold")
    legend.add_column(overflow="fold")
    for letter in results.pipelines:
        legend.add_row(letter, Text(visible(words.legend(results, letter))))
    above = [Text(visible(results.model), "bold"), Text(words.heading(results)), Text(), legend]
    return Group(*above, _figures(results), *map(Text, words.verdicts(results)))


def _figures(results: Results) -> Table:
    table = Table(box=box.HORIZONTALS, padding=(0, 1, 0, 0))
    table.add_column(overflow="fold")
    table.add_column(style="bold")
    against = tr("minus {first}", first=LETTERS[0])
    for heading in (tr("mean"), tr("95% interval"), against, tr("95% interval")):
        table.add_column(heading, justify="right", overflow="fold")
    table.add_column(tr("difference"), overflow="fold")
    for metric in results.metrics:
        labels = iter([Text(words.title(metric), "bold"), Text(words.unit(metric), "dim")])
        for letter in metric.estimates:
            table.add_row(next(labels, ""), letter, *_cells(metric, letter))
        table.add_section()
    return table


def _cells(metric: Measured, letter: str) -> list[Text]:
    estimate = metric.estimates[letter]
    cells = [Text(words.figure(metric, estimate.mean)), Text(words.interval(metric, estimate))]
    if difference := metric.differences.get(letter):
        style = "bold" if difference.excludes_zero else "dim"
        cells += [
            Text(words.figure(metric, difference.mean, signed=True), style),
            Text(words.interval(metric, difference, signed=True), style),
            Text(words.direction(difference), style),
        ]
    return cells
