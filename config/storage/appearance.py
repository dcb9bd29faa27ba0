"""How a character appears in the chat."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Appearance:
    """The name and the avatar under which a character's replies are shown."""

    # One line of up to 80 characters. It is a card's text, so a front end must escape it.
    name: str
    # The digest of a square PNG picture, which `CharacterStore.avatar` returns. Empty is none.
    avatar: str = ""
    nickname: str = ""

    @property
    def names(self) -> tuple[str, ...]:
        """What people may call the character."""
        return tuple(dict.fromkeys(filter(None, (self.name, self.nickname))))
