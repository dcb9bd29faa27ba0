"""Which language a person on Discord reads, and the commands' descriptions in it."""

import discord
from cachetools import LRUCache
from discord import app_commands

from ...config.language import Language, choose_language, speaking, tr
from ...config.schema import LiveConfig

_REMEMBERED_PEOPLE = 20_000


class Locales:
    """Discord gives a person's locale with an interaction, but not with a message."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._last_seen = LRUCache[int, str](_REMEMBERED_PEOPLE)

    def of_interaction(self, interaction: discord.Interaction) -> Language:
        self._last_seen[interaction.user.id] = locale = str(interaction.locale)
        return choose_language(self._config.current.language, locale)

    def of_message(self, message: discord.Message) -> Language:
        """The language of its author's last interaction, or else that of its server."""
        of_server = str(message.guild.preferred_locale) if message.guild else ""
        locale = self._last_seen.get(message.author.id, of_server)
        return choose_language(self._config.current.language, locale)


class DescriptionTranslator(app_commands.Translator):
    """Localises descriptions and message menus. What people type is the same in every language."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config

    async def translate(
        self,
        string: app_commands.locale_str,
        locale: discord.Locale,
        context: app_commands.TranslationContextTypes,
    ) -> str | None:
        is_menu = isinstance(context.data, app_commands.ContextMenu)
        if not (is_menu or context.location.name.endswith("description")):
            return None
        with speaking(choose_language(self._config.current.language, str(locale))):
            text = tr(string.message)
            if template := string.extras.get("template"):
                text = tr(template, **string.extras["values"])
        return None if text == string.message else text
