"""Where a conversation happens."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A channel or thread, with its parents. Each part is a key in the database."""

    # The front end: the terminal, or one Discord application.
    root: str
    # A Discord server, the terminal, or the stand-in that holds one person's DMs.
    server: str
    channel: str
    thread: str | None = None

    @property
    def conversation(self) -> str:
        return self.thread or self.channel

    @property
    def scopes(self) -> dict[str, str]:
        """The keys under which settings are looked up, nearest first, by the scope's name."""
        named = {"thread": self.thread, "channel": self.channel, "server": self.server}
        return {name: key for name, key in named.items() if key}

    @property
    def lineage(self) -> list[str]:
        return [self.root, *reversed(self.scopes.values())]

    @property
    def whole_server(self) -> "Location":
        """The location whose own settings are the server's defaults."""
        return Location(self.root, self.server, self.server)
