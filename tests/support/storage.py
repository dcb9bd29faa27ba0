"""Puts into the database what a front end would have."""

from samplecord.config.storage.delivery import Content, Delivery, Progress


async def link_messages(app, turn, messages):
    """Store that these messages show the turn."""
    await app.storage.deliveries.save(Delivery("", turn, Progress(messages=messages)), Content())
