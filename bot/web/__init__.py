"""The web front end: one HTTP server for the OpenAI-compatible API and the playground."""
