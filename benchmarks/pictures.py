"""Shows SmolVLM two pictures in two channels of a real terminal chat, beside transformers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from matplotlib import cbook
from PIL import ExifTags, Image, ImageDraw

from samplecord.config.pictures import read_picture

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SYSTEM = "You are a helpful assistant."
QUESTIONS = ("What is in this picture?", "What is its main colour?")
TOKENS = 32
SIDE = int(sys.argv[1]) if sys.argv[1:] else 512


def save_pictures(folder: Path) -> list[Path]:
    """A portrait, lying on its side as a phone saves it, and a drawing of the same size."""
    portrait = Image.open(cbook.get_sample_data("grace_hopper.jpg")).resize((2560, 3000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    portrait.rotate(90, expand=True).save(folder / "photo.jpg", exif=exif)
    drawing = Image.new("RGB", portrait.size, "white")
    ImageDraw.Draw(drawing).ellipse((380, 600, 2180, 2400), "red")
    drawing.save(folder / "drawing.png")
    return [folder / "photo.jpg", folder / "drawing.png"]


def chat(folder: Path, pictures: list[Path]) -> dict[Path, list[dict[str, Any]]]:
    """The channels take turns. Each reply has the seconds that it took."""
    command = [Path(sys.executable).with_name("samplecord"), "chat", "--json", "--model", MODEL]
    keys = {"DATA_DIR": folder, "SYSTEM": SYSTEM, "PIPELINE": "greedy", "MAX_TOKENS": TOKENS}
    keys |= {"DEVICE": "cpu", "PICTURE_SIZE": SIDE}
    variables = os.environ | {f"SAMPLECORD_{key}": str(value) for key, value in keys.items()}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    replies: dict[Path, list[dict[str, Any]]] = {path: [] for path in pictures}
    with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:

        def send(line: str) -> dict[str, Any]:
            began = time.perf_counter()
            print(line, file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
            if "error" in answer:
                sys.exit(answer["error"])
            return answer | {"seconds": time.perf_counter() - began}

        send("Hello")
        for question in QUESTIONS:
            for path in pictures:
                send(f"/channel {path.stem}")
                if not replies[path]:
                    send(f"/attach {path}")
                replies[path].append(send(question))
    return replies


def agrees(model: Any, processor: Any, path: Path, replies: list[dict[str, Any]]) -> list[bool]:
    """Whether transformers has each reply's prompt and tokens, for the picture as it is stored."""

    def said(role: str, text: str, *before: dict[str, str]) -> dict[str, Any]:
        return {"role": role, "content": [*before, {"type": "text", "text": text}]}

    image, messages, results = read_picture(path.read_bytes()).open(), [said("system", SYSTEM)], []
    for question, reply in zip(QUESTIONS, replies, strict=True):
        messages.append(said("user", question, *([] if results else [{"type": "image"}])))
        text = processor.apply_chat_template(messages, add_generation_prompt=True)
        size = {"longest_edge": SIDE}
        inputs = processor(text=text, images=[image], size=size, return_tensors="pt")
        output = model.generate(**inputs, do_sample=False, max_new_tokens=TOKENS)
        results.append(output[0].tolist() == reply["prompt_ids"] + reply["token_ids"])
        messages.append(said("assistant", reply["text"].removeprefix(" ")))
    return results


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        replies = chat(Path(name), save_pictures(Path(name)))
        processor = transformers.AutoProcessor.from_pretrained(MODEL)
        model = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
        verdicts = {path: agrees(model, processor, path, own) for path, own in replies.items()}
    print("| Picture | Prompt tokens | Cached | Reply tokens | Seconds | As transformers | Reply |")
    print("|---|---|---|---|---|---|---|")
    for path, own in replies.items():
        for reply, verdict in zip(own, verdicts[path], strict=True):
            counts = len(reply["prompt_ids"]), reply["cached_tokens"], len(reply["token_ids"])
            cells = path.name, *counts, f"{reply['seconds']:.1f}", verdict, reply["text"]
            print("|", " | ".join(map(str, cells)), "|")
    return 0 if all(map(all, verdicts.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
