"""Answers one prompt under several pipelines, outside the conversation."""

import dataclasses
import secrets
from collections.abc import Sequence

from cachetools import TTLCache

from ...config.language import tr
from ...config.schema import LiveConfig
from ...config.storage.turn import Turn
from ...model.errors import RequestError
from ...model.pool import ModelPool
from ..lab.comparison import LETTERS, Comparison, Entry
from ..sandbox.functions import ParsedPipeline
from .caller import Admitted
from .errors import ChatError
from .live_reply import LiveReply
from .planning import Plan, build_request, chosen_model, lone_message
from .replay import require_traceable
from .reply_runner import ReplyRunner
from .scenes import Scenes


class Comparer:
    """Runs comparisons, and keeps their pipelines for a day so that one can be adopted."""

    def __init__(
        self, replies: ReplyRunner, models: ModelPool, config: LiveConfig, scenes: Scenes
    ) -> None:
        self._replies = replies
        self._models = models
        self._config = config
        self._scenes = scenes
        # By conversation and key. The empty key is the conversation's last comparison.
        self._kept = TTLCache[tuple[str, str], dict[str, str]](maxsize=1000, ttl=24 * 3600)

    async def compare(
        self, caller: Admitted, pipelines: Sequence[tuple[str, ParsedPipeline]], question: Turn
    ) -> tuple[Comparison, str]:
        """The comparison and its key. Each pipeline comes with its name, or none."""
        # A remote server gives no logits, and so no trace.
        traced = self._models.entries[chosen_model(caller.settings, self._models)].kind != "remote"
        message = lone_message(question)
        request = build_request(caller, self._config.current, [message])
        for _, pipeline in pipelines if traced else ():
            require_traceable(pipeline, request.max_tokens)
        plan = await self._scenes.stage(caller, Plan(request, sources=frozenset([question.id])))
        # An entry of its own in the prefix cache, so that the conversation keeps its one.
        plan = plan.changed(conversation=f"{caller.conversation} compared", trace=traced)
        entries: list[Entry] = []
        for letter, (name, pipeline) in zip(LETTERS, pipelines, strict=False):
            entry = Entry(letter, name, pipeline.text, [])
            try:
                reply = self._replies.run_unsaved(caller, plan.changed(pipeline=entry.pipeline))
            except (ChatError, RequestError) as refusal:
                # Each takes its own turn in line. A later refusal leaves the others standing.
                if not entries:
                    raise
                entries.append(dataclasses.replace(entry, remark=str(refusal)))
            else:
                entries.append(await _filled_in(entry, reply))
        if not any(entry.has_reply for entry in entries):
            raise ChatError(entries[0].remark)
        key, compared = secrets.token_hex(4), {entry.letter: entry.pipeline for entry in entries}
        self._kept[caller.conversation, key] = self._kept[caller.conversation, ""] = compared
        return Comparison(question.text, request.seed, entries), key

    def compared(self, conversation: str, key: str) -> dict[str, str]:
        """The pipelines of an earlier comparison, by letter."""
        if not (pipelines := self._kept.get((conversation, key))):
            raise ChatError(
                tr(
                    "I keep a comparison for a day, or until a restart, and have none at hand. Run "
                    "/compare again, or copy the pipeline into /pipeline set."
                )
            )
        return pipelines


async def _filled_in(entry: Entry, reply: LiveReply) -> Entry:
    await reply.done.wait()
    if reply.failed:
        return dataclasses.replace(entry, remark=reply.failed.message)
    if not reply.finished or reply.finished.finish == "cancelled":
        raise ChatError(reply.stop_reason)
    remark = tr("cut off") if reply.finished.finish == "length" else ""
    if reply.finished.unsatisfied:
        steps = tr(" and ").join(reply.finished.unsatisfied)
        remark = tr("cut off before it was valid under {steps}", steps=steps)
    if not reply.traces:
        text = reply.text.strip() or reply.reasoning.strip()
        remark = remark if text else tr("The model's reply was empty.")
        count = reply.finished.token_count
        return dataclasses.replace(entry, text=text, token_count=count, remark=remark)
    ended = reply.finished.finish == "eos"
    return dataclasses.replace(entry, traces=reply.traces, remark=remark, has_end_token=ended)
