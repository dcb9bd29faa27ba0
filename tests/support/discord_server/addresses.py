"""Keeps discord.py away from Discord. No setting of the product can do this."""

import discord
import yarl


def point_client_at(port):
    """With no port, every request fails as an invalid address, before a socket is opened."""
    discord.http.Route.BASE = f"http://127.0.0.1:{port}/api/v10" if port else "nowhere:"
    gateway = f"ws://127.0.0.1:{port}/gateway" if port else "nowhere:"
    discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL(gateway)
