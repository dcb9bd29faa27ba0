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


def send(job: int, kind: str, **body: Any) -> None:
    print(json.dumps([job, kind, body]), flush=True)


async def generate(job: int, request: dict[str, Any]) -> None:
    words = reply_to([request["system"], *(message["text"] for message in request["messages"])])
    send(job, "Started", prompt_ids=[0], start=0, max_tokens=request["max_tokens"])
    for word in words:
        await asyncio.sleep(SECONDS_PER_TOKEN)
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
