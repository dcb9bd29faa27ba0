"""An evaluation as a forest plot: each mean and each paired difference, with its interval."""

from collections.abc import Mapping, Sequence

from ....config.language import tr
from ..evaluation.intervals import Estimate
from ..evaluation.results import LETTERS, Measured, Results
from ..labels import visible
from . import evaluation_words as words
from .canvas import WIDTH, Canvas, fitted, flow
from .palette import ACCENT, FAINT, INK, PAPER, RULE, Colour

_MARGIN = 36
_ROW = 28
_SIZE = 18
_PANEL = 290
# Where the panels of the means and of the differences begin.
_MEANS, _DIFFERENCES = 84, 540
_LONGEST_PIPELINE = 300


def evaluation_plot(results: Results) -> bytes:
    """The plot, as a PNG."""
    canvas = Canvas()
    model, size = fitted(visible(results.model)[-200:], 26, WIDTH - 2 * _MARGIN, 18)
    canvas.text(_MARGIN, 44, model, size)
    y = _paragraph(canvas, _MARGIN, 80, words.heading(results), FAINT) + 10
    for letter in results.pipelines:
        text = visible(words.legend(results, letter))
        canvas.text(_MARGIN, y, letter, _SIZE, ACCENT)
        is_long = len(text) > _LONGEST_PIPELINE
        y = _paragraph(canvas, _MARGIN + 32, y, f"{text[:_LONGEST_PIPELINE]}…" if is_long else text)
    y += 18
    canvas.text(_MEANS, y, tr("Mean, with its 95% interval"), _SIZE, FAINT)
    canvas.text(
        _DIFFERENCES, y, tr("Paired difference from {first}", first=LETTERS[0]), _SIZE, FAINT
    )
    y += 22
    for metric in results.metrics:
        y = _draw_metric(canvas, y, metric)
    y += 16
    for paragraph in words.verdicts(results):
        y = _paragraph(canvas, _MARGIN, y, paragraph) + 6
    return canvas.png(y + 6)


def _paragraph(canvas: Canvas, x: float, y: float, text: str, colour: Colour = INK) -> float:
    """Draw text in as many lines as it needs. Returns where the next line goes."""
    first, *others = text.split(" ")
    spans = flow([first, *(f" {word}" for word in others)], _SIZE, WIDTH - _MARGIN - x)
    lines: dict[int, str] = {}
    for span in spans:
        lines[span.line] = lines.get(span.line, "") + span.text
    for number, line in lines.items():
        canvas.text(x, y + number * _ROW, line.strip(), _SIZE, colour)
    return y + len(lines) * _ROW


def _draw_metric(canvas: Canvas, top: float, metric: Measured) -> float:
    """Draw one metric's two panels. Returns where they end."""
    canvas.line((_MARGIN, top, WIDTH - _MARGIN, top), RULE)
    title, unit = words.title(metric), words.unit(metric)
    canvas.text(_MARGIN, top + 24, f"{title} ({unit})" if unit else title, 21)
    rows = {letter: top + 58 + index * _ROW for index, letter in enumerate(metric.estimates)}
    for letter, y in rows.items():
        canvas.text(_MARGIN, y, letter, _SIZE, ACCENT)
    _draw_panel(canvas, _MEANS, rows, metric, is_difference=False)
    if metric.differences:
        _draw_panel(canvas, _DIFFERENCES, rows, metric, is_difference=True)
    return max(rows.values()) + 50


def _draw_panel(
    canvas: Canvas, left: float, rows: Mapping[str, float], metric: Measured, is_difference: bool
) -> None:
    estimates = metric.differences if is_difference else metric.estimates
    factor = 100 if metric.is_share else 1
    ends = [end * factor for estimate in estimates.values() for end in _ends(estimate)]
    ticks = _ticks([*ends, 0] if is_difference else ends)

    def x_of(value: float) -> float:
        return left + _PANEL * (value - ticks[0]) / (ticks[-1] - ticks[0])

    top, bottom = min(rows.values()) - 14, max(rows.values()) + 14
    for tick in ticks:
        colour = INK if is_difference and tick == 0 else RULE
        canvas.line((x_of(tick), top, x_of(tick), bottom), colour)
        canvas.text(x_of(tick), bottom + 13, f"{tick:zg}", 14, FAINT, align=0.5)
    for letter, estimate in estimates.items():
        y, is_shown = rows[letter], not is_difference or estimate.excludes_zero
        colour = ACCENT if is_shown else FAINT
        low, high, mean = (x_of(value * factor) for value in (*_ends(estimate), estimate.mean))
        canvas.box((low, y - 2, high, y + 2), colour)
        canvas.box((mean - 7, y - 7, mean + 7, y + 7), colour if is_shown else PAPER, colour)
        figure = words.figure(metric, estimate.mean, signed=is_difference)
        canvas.text(left + _PANEL + 92, y, figure, _SIZE, align=1)
        if is_difference:
            canvas.text(left + _PANEL + 108, y, words.direction(estimate), _SIZE, colour)


def _ends(estimate: Estimate) -> tuple[float, float]:
    if estimate.low is None or estimate.high is None:
        return estimate.mean, estimate.mean
    return estimate.low, estimate.high


def _ticks(values: Sequence[float]) -> list[float]:
    """A few round numbers, of which the first and the last take in all the values."""
    # matplotlib takes a while to import.
    from matplotlib.ticker import MaxNLocator

    low, high = min(values), max(values)
    if high - low <= 1e-9 * max(abs(low), abs(high), 1e-3):
        low, high = low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
    return [float(tick) for tick in MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)]
