"""The Python API. `samplecord.model` exports what is public of it."""
