"""Makes messages in the current language."""

from collections.abc import Iterable

from .catalogs import translations
from .choice import current_language


def tr(message: str, /, **values: object) -> str:
    """The message in the current language, with its {placeholders} filled in if there are values.

    Text that no catalogue has, such as a plugin's, stays as it is.
    """
    # To gettext, the empty message is the catalogue's header.
    text = message and translations(current_language()).gettext(message)
    return text.format(**values) if values else text


def trn(singular: str, plural: str, count: int, /, **values: object) -> str:
    """As `tr`, for a message whose form depends on a number. That is its {count}."""
    text = translations(current_language()).ngettext(singular, plural, count)
    return text.format(count=count, **values)


def marked(message: str) -> str:
    """Puts a constant into the catalogues and returns it as it is. Give it to `tr` on each use."""
    return message


def listed(items: Iterable[object]) -> str:
    """The items with the language's comma between them."""
    return tr(", ").join(map(str, items))


def sentences(*parts: object) -> str:
    """The sentences that are not empty, as one text. A full-width stop needs no space after it."""
    text = ""
    for part in map(str, filter(None, parts)):
        is_spaced = text and not text.endswith(("。", "？", "！"))
        text += f" {part}" if is_spaced else part
    return text
