"""Model-written cards and lorebooks, and their files as Pillow and zipfile write them."""

import base64
import io
import json
import zipfile
from pathlib import Path

from PIL import Image, PngImagePlugin

FIELDS = {
    "name": "Mira",
    "description": "{{char}} keeps the lighthouse on Gull Rock.",
    "personality": "dry and patient",
    "scenario": "{{user}} has come in from a storm.",
    "first_mes": "Shut the door, {{user}}. The lamp hates a draught.",
    "mes_example": "<START>\n{{user}}: Is it lonely?\n{{char}}: The gulls talk enough.",
}


def card(version=2, **fields):
    if version == 1:
        return FIELDS | fields
    label = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0"}
    return label | {"data": FIELDS | fields}


def entry(keys, content, **fields):
    return {"keys": keys.split(",") if keys else [], "content": content, "enabled": True, **fields}


def book(*entries, **fields):
    return {"entries": list(entries), **fields}


def encoded(document):
    return base64.b64encode(json.dumps(document, ensure_ascii=False).encode()).decode()


def picture(format="PNG", colour="teal", **options):
    file = io.BytesIO()
    Image.new("RGB", (400, 600), colour).save(file, format, **options)
    return file.getvalue()


def png(compressed=False, **documents):
    """A picture with each document in a text chunk of that name."""
    chunks = PngImagePlugin.PngInfo()
    for keyword, document in documents.items():
        text = document if isinstance(document, str) else encoded(document)
        chunks.add_text(keyword, text, zip=compressed)
    return picture(pnginfo=chunks)


def archive(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as opened:
        for name, content in files.items():
            opened.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return file.getvalue()


def saved(name, content):
    """Write a file into the current folder, and return its name."""
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return name
