"""Takes the place of the model's worker process, so that the real supervisor has one to lose.

It speaks the protocol of model/worker/protocol.py without importing it, which would load torch.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from .script import reply_to

PID_FILE = "worker.pid"
MAX_CONCURRENT = 32
SECONDS_PER_TOKEN = 0.015
# A pipeline takes time by its length, but only from its own reply.
SECONDS_PER_STEP = 0.004
USUAL_STEPS = 8


def send(job: int, kind: str, **body: Any) -> None:
    try:
        print(json.dumps([job, kind, body]), flush=True)
    except BrokenPipeError:
        # The bot was killed. The real worker ends in the same way.
        os._exit(0)


def trace_of(token: int, text: str, steps: int) -> dict[str, Any]:
    """The trace of a token that had no rival."""
    stages = steps + 1
    contender = {"token": token, "spelling": text.encode().hex(), "probabilities": [1] * stages}
    return {
        "token": token,
        "drawn": token,
        "log_probability": 0,
        "survivors": [1] * stages,
        "contenders": [contender],
    }


async def generate(job: int, request: dict[str, Any]) -> None:
    words = reply_to([request["system"], *(message["content"] for message in request["messages"])])
    send(job, "Started", prompt_ids=[0], start=0, max_tokens=request["max_tokens"])
    steps = request["pipeline"].count("->") + 1
    for token, word in enumerate(words):
        await asyncio.sleep(SECONDS_PER_TOKEN + SECONDS_PER_STEP * max(0, steps - USUAL_STEPS))
        if request["trace"]:
            send(job, "TokenTrace", **trace_of(token, f"{word} ", steps))
        send(job, "Text", text=f"{word} ")
    send(job, "Finished", finish="eos", token_ids=list(range(len(words))))


async def main() -> None:
    replies: dict[int, asyncio.Task[None]] = {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        job, kind, body = json.loads(line)
        if kind == "Load":
            Path(PID_FILE).write_text(str(os.getpid()))
            names = {"name": "scripted", "revision": "1", "device": "cpu"}
            send(job, "ModelInfo", context_tokens=1024, max_concurrent=MAX_CONCURRENT, **names)
        elif kind == "Request":
            replies[job] = asyncio.create_task(generate(job, body))
        elif kind == "Stop":
            if job in replies and replies.pop(job).cancel():
                send(job, "Finished", finish="cancelled", token_ids=[])
        elif kind == "AskPreview":
            send(job, "Preview", text="", tokens=0, start=0)
        else:
            send(job, "Done")


if __name__ == "__main__":
    asyncio.run(main())
