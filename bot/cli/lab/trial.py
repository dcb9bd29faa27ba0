"""`samplecord try`: one pipeline on one prompt or on typed logits, with no database."""

import json
import math
import os.path
import re
import secrets
import sys
from pathlib import Path

import torch

from ....config.language import tr
from ....config.schema import Config
from ....config.text import storable
from ....strategies import Registry, StepError, Vocabulary
from ....strategies.errors import clip
from ....strategies.pipeline.fullwidth import plain, plain_word
from ....strategies.pipeline.pipeline import Pipeline
from ....strategies.trace import TokenTrace, trace_token
from ...chat.errors import explain_unsatisfied
from ...chat.named_values import NamedValues
from ...commands.result import CommandResult
from ...console import wants_colour
from ...lab.explanation import Explanation
from ...lab.views.decision import opening
from ...lab.views.figures import explanation_figure
from ...lab.views.pictures import explanation_picture
from ...terminal.outputs import TextOutput
from ..errors import UsageError, writing
from .shared import (
    TracedReply,
    generate,
    make_request,
    open_model,
    read_named,
    read_pipeline,
    read_text,
    require_folder,
)

MOST_TOKENS = 10_000
_QUOTED = r'"(?:[^"\\\n]|\\.|"")*+"'
_NUMBER = r"[-+−－＋]?(?:\d+(?:[.,．。]\d+|\.)?|[.．]\d+)(?:[eE][-+]?\d+)?|-inf"
# A token, a separator and a score, then a separator or the end.
# Only one full-width comma is a separator, since the next may be a token.
_ENTRY = re.compile(
    rf"""({_QUOTED}|'[^'\n]*+'|[^\s"][^\s=:,;＝：]*+)[ \t]*+[=:,;＝：]?[ \t]*+"""
    rf'"?((?>{_NUMBER}))"?(?:[，；、][\s,;]*+|[\s,;]++|$)',
    re.IGNORECASE,
)
# What may stand before the first entry: blank cells, and a spreadsheet's row of headings.
_PREAMBLE = re.compile(
    r'\A[\s,;]*("?(token|word|text)s?"?[ \t,;]+"?(logit|score|value)s?"?[ \t,;]*\n[\s,;]*)?', re.I
)


async def run_trial(
    config: Config,
    registry: Registry,
    pipeline_text: str | None,
    prompt: str,
    logits: str | None,
    seed: int | None,
    max_tokens: int | None,
    token: str | None,
    picture: Path | None,
) -> int:
    """Print the reply or the single draw, and then its explanation. Returns the exit code."""
    pipeline = read_pipeline(config, registry, pipeline_text)
    named = read_named(config, registry, pipeline)
    prompt = storable(prompt)
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    output = TextOutput(sys.stdout, wants_colour())
    if picture:
        require_folder(picture)
    if logits is not None:
        # Not Path.is_file, which raises on a long text.
        is_file = logits == "-" or os.path.isfile(logits)  # noqa: PTH113
        table = read_logits(read_text(Path(logits)) if is_file else storable(logits))
        reply = TracedReply(traces=[trace_table(pipeline, table, prompt, seed, named)])
    elif prompt.strip():
        limit = max_tokens or config.max_tokens
        request = make_request(config, pipeline, named, prompt, seed, limit)
        async with open_model(config, registry) as generator:
            reply = await generate(generator, request, output.stream, output.progress)
        if reply.unsatisfied:
            output.stream(f"\n({explain_unsatisfied(reply.unsatisfied)} Raise --max-tokens.)")
        output.stream("\n\n")
    else:
        raise UsageError(
            tr('Give --prompt "What to say", or --logits "cat=2, dog=1" to use no model.')
        )
    explanation = Explanation(
        str(pipeline), seed, reply.traces, route=reply.route, companion_steps=reply.companion_steps
    )
    output.answer(_present(explanation, token, picture))
    return 0


def _present(explanation: Explanation, token: str | None, picture: Path | None) -> CommandResult:
    """What to print for the token that --token names. It also saves the picture."""
    count = len(explanation.traces)
    if token is None or plain_word(token) == "all":
        index = None if token else explanation.by_contest[0]
    elif token.isdecimal() and len(token) < 9 and 1 <= int(token) <= count:
        index = int(token) - 1
    else:
        raise UsageError(
            tr(
                "--token must be all or a number from 1 to {count}, not {token}.",
                count=count,
                token=clip(token),
            )
        )
    saved = ""
    if picture:
        with writing(picture):
            picture.write_bytes(explanation_picture(explanation, index))
        saved = tr("Saved the picture to {picture}.", picture=picture)
    hint = tr(
        "--seed {seed} gives this again, and --token N shows another token.", seed=explanation.seed
    )
    return CommandResult(
        opening(explanation, index),
        explanation_figure(explanation, index),
        saved,
        hint=hint if count > 1 else "",
    )


def trace_table(
    pipeline: Pipeline,
    table: dict[str, float],
    prompt: str,
    seed: int,
    named: NamedValues | None = None,
) -> TokenTrace:
    """One draw from a table of logits. The prompt's words count as earlier tokens."""
    words = [word for word in re.split(r"[\s,]+", prompt) if word]
    ids = {text.strip(): token for token, text in enumerate(table)}
    ids |= {text: token for token, text in enumerate(table)}
    # A word that is not in the table is a token too, but no candidate.
    texts = [*table, *dict.fromkeys(word for word in words if word not in ids)]
    ids = {text: token for token, text in enumerate(texts)} | ids
    logits = torch.tensor([table.get(text, -torch.inf) for text in texts])
    named = named or NamedValues()
    try:
        sampler = pipeline.start(
            [ids[word] for word in words],
            seed,
            Vocabulary(texts),
            files=dict(named.files),
            secrets=dict(named.secrets),
        )
        drawn, stages = sampler.draw(logits, keep_stages=True)
    except StepError as error:
        raise UsageError(str(error)) from None
    return trace_token(stages, drawn, drawn, sampler.progress.vocabulary)


def read_logits(text: str) -> dict[str, float]:
    """Read a table of tokens and scores, as people type it or save it from a spreadsheet.

    It may be pairs such as `cat=2.1, " the"=0`, lines with any separator, or a JSON object.
    """
    text = re.sub(r"\r\n?", "\n", text).strip()
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1]
    text = _PREAMBLE.sub("", text)
    table: dict[str, float] = {}
    position = 0
    while position < len(text):
        entry = _ENTRY.match(text, position)
        if not entry:
            line = text[position : position + 80].partition("\n")[0]
            raise UsageError(
                tr(
                    "Cannot read {line!r} as a token and its score. Write pairs, and quote a "
                    'token with a space: cat=2, " the"=0',
                    line=clip(line),
                )
            )
        token = _unquoted(entry[1])
        score = float(plain(entry[2]).replace(",", ".").replace("−", "-"))
        if token in table:
            raise UsageError(tr("The token {token!r} is in the table twice.", token=clip(token)))
        if abs(score) > 1e38 and entry[2].lower() != "-inf":
            raise UsageError(tr("The score of {token!r} is too large.", token=clip(token)))
        if len(table) == MOST_TOKENS:
            raise UsageError(tr("The table may have {limit:,} tokens.", limit=MOST_TOKENS))
        table[token] = score
        position = entry.end()
    if not any(map(math.isfinite, table.values())):
        raise UsageError(tr("The table needs a token with a score, as in: cat=2.1, dog=1.5"))
    return table


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] != token[-1] or token[0] not in "\"'":
        return token
    try:
        return json.loads(token) if token[0] == '"' else token[1:-1]
    except ValueError:
        # A spreadsheet doubles a quote.
        return token[1:-1].replace('""', '"')
