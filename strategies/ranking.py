"""Finds the largest of a vocabulary's logits in one pass, without sorting them."""

import numpy
from numpy import ndarray

_TABLE_ROWS = 64


def top_indices(values: ndarray, count: int) -> ndarray:
    """The indices of the `count` largest values, ascending. A tie goes to the lower index."""
    if count <= 1:
        return numpy.array([values.argmax()])
    if len(values) < 4 * count * _TABLE_ROWS:
        return _top_of_few(values, count)
    contenders = _contenders(values, count)
    return contenders[_top_of_few(values[contenders], count)]


def _top_of_few(values: ndarray, count: int) -> ndarray:
    floor = _nth_largest(values, count)
    (indices,) = (values >= floor).nonzero()
    if surplus := len(indices) - count:
        (tied,) = (values[indices] == floor).nonzero()
        return numpy.delete(indices, tied[-surplus:])
    return indices


def _contenders(values: ndarray, count: int) -> ndarray:
    """A few indices, ascending, among which are those of the `count` largest values.

    Laid out as a table, `count` columns reach the `count`-th largest of the columns' maxima. So no
    value below that floor is wanted, and only the columns that reach it need a second look.
    """
    width = len(values) // _TABLE_ROWS
    end = width * _TABLE_ROWS
    table = values[:end].reshape(_TABLE_ROWS, width)
    maxima = numpy.maximum.reduce(table)
    floor = _nth_largest(maxima, count)
    (columns,) = (maxima >= floor).nonzero()
    (found,) = (table.take(columns, 1).ravel() >= floor).nonzero()
    rows, places = numpy.divmod(found, len(columns))
    indices = rows * width + columns[places]
    if end < len(values):
        return numpy.concatenate([indices, numpy.arange(end, len(values))])
    return indices


def _nth_largest(values: ndarray, nth: int) -> float:
    # Negated, so that NaN ranks last.
    negated = -values
    negated.partition(nth - 1)
    return -negated[nth - 1]
