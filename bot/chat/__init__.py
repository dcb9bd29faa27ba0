"""Conversations, settings and replies: what every chat front end shares."""
