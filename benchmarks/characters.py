"""Chats with the example card through `samplecord chat --json`, and measures the prefix cache.

The card and the messages are model-written.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

CARD = Path(__file__).parents[1] / "examples" / "cards" / "mira.json"
LEAST_CACHED = 0.8
# Eleven of the card's twelve entries are named, some of them twice.
MESSAGES = [
    "Thank you. I thought that we would drown out there.",
    "We are hungry. Is there anything warm?",
    "How long have you lived here?",
    "What is your cat called?",
    "Does he bite?",
    "We passed a wreck on the way in. What ship was it?",
    "I am sorry. Did you know anyone on board?",
    "When does the next boat come?",
    "What is its skipper like?",
    "Why is the cellar locked?",
    "Your secret is safe with us.",
    "I heard steps on the stairs. Is this place haunted?",
    "What were those white seals on the beach?",
    "Where can we sleep tonight?",
    "Good night, and thank you for everything.",
    "Good morning. Has the wind dropped?",
    "May I read your logbook?",
    "Your handwriting is very neat.",
    "How far is the nearest town?",
    "Is it worth a visit?",
    "How do we get past the reef?",
    "That sounds dangerous.",
    "Can I help you to clean the lamp?",
    "It is a long way up.",
    "The cat has followed us.",
    "Do you ever think of leaving?",
    "Is there any soup left?",
    "I owe you a story, then.",
    "I think that I see the boat.",
    "Goodbye. We will write to you.",
]

Line = dict[str, Any]


def converse(send: Callable[[str], Line], people: Sequence[str], turns: int) -> list[Line]:
    """Import the card, and have the people speak in turn. Returns the replies."""
    for command in (f"/user {people[0]}", "/setseed 1", f"/character import {CARD}"):
        print(send(command)["message"])
    replies = []
    for index, message in enumerate(MESSAGES[:turns]):
        person = people[index % len(people)]
        send(f"/user {person}")
        began = time.perf_counter()
        replies.append(reply := send(message))
        figures = f"{reply['cached_tokens']} of {len(reply['prompt_ids'])} tokens cached"
        print(f"{person}: {message}\nMira: {reply['text'].strip()}")
        print(f"    ({figures}, {time.perf_counter() - began:.1f} s, {reply['finish']})")
    return replies


def cached_share(replies: Sequence[Line]) -> float:
    cached = sum(reply["cached_tokens"] for reply in replies)
    return cached / sum(len(reply["prompt_ids"]) for reply in replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--people", nargs="+", default=["Ana"])
    parser.add_argument("--turns", type=int, default=len(MESSAGES))
    parser.add_argument("--max-tokens", type=int, default=48)
    options = parser.parse_args()
    program = Path(sys.executable).with_name("samplecord")
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "chat", "--json", "--model", options.model, "--data-dir", folder]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen(command, cwd=folder, **pipes) as chat:

            def send(line: str) -> Line:
                print(line, file=chat.stdin, flush=True)
                answer = json.loads(chat.stdout.readline())
                return sys.exit(answer["error"]) if "error" in answer else answer

            send(f"/setmaxtokens {options.max_tokens}")
            replies = converse(send, options.people, options.turns)
            replayed = send("/replay")["token_ids"] == replies[-1]["token_ids"]
    share = cached_share(replies)
    print(f"{share:.1%} of all prompt tokens were cached. The replay is the same: {replayed}.")
    sys.exit(share < LEAST_CACHED)


if __name__ == "__main__":
    main()
