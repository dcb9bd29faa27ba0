"""Builds what the model is asked, from a conversation's settings and stored turns."""

import collections
import dataclasses
import datetime
import hashlib
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from ...config.language import tr
from ...config.schema import Config
from ...config.storage.placed_lore import PlacedLore
from ...config.storage.settings import Settings
from ...config.storage.turn import Record, Turn
from ...config.storage.turns import History
from ...model.events import Finished, ModelInfo, Started
from ...model.parts import NOT_SHOWN, Content, change_text, join, parts_of
from ...model.pool import ModelPool
from ...model.prompt import extras
from ...model.request import Message, Note, Request
from ...strategies.errors import clip
from ...strategies.route import Route
from ..characters.scanning import Scan
from .caller import Admitted
from .errors import ChatError

# A turn that is also in the context itself is quoted by its start alone.
_EXCERPT_CHARACTERS = 200
# A request's `thinking`, for each value of the setting.
THINKING = {"on": True, "off": False, "default": None}

_routes = TypeAdapter(Route)


@dataclass(frozen=True)
class Plan:
    """A request, and where it came from."""

    request: Request
    # The turns behind the request's messages.
    turn_ids: tuple[int, ...] = ()
    # The reply that it makes again or goes on with, for which it needs the same model.
    earlier: Record | None = None
    # Every turn whose text it holds a copy of. If one is deleted, the reply is stopped.
    sources: frozenset[int] = frozenset()
    # What the channel's lorebooks gave, if it has any.
    scan: Scan | None = None
    # The names of the pictures in the message that it answers.
    picture_names: tuple[str, ...] = ()

    def changed(self, **fields: object) -> "Plan":
        """The same plan, with other values for some of the request's fields."""
        return dataclasses.replace(self, request=dataclasses.replace(self.request, **fields))

    def record(
        self,
        model_name: str,
        model: ModelInfo,
        fingerprints: dict[str, str],
        named: Mapping[str, str],
        started: Started,
        finished: Finished,
    ) -> Record:
        """What is stored with the reply that this plan gave, so that it can be made again."""
        request, earlier, prompt = self.request, self.earlier, prompt_hash(started.prompt_ids)
        # A prefix that is from no earlier reply is a person's own words.
        begun = earlier.begun if earlier else len(request.prefix)
        under_other_prompt = len(request.prefix) if earlier else 0
        if earlier and earlier.prompt_hash == prompt:
            under_other_prompt = min(under_other_prompt, earlier.under_other_prompt)
        fitted = extras.limited_to(request, started.extras)
        turns_read = self.turn_ids[started.start :]
        read = zip(turns_read, extras.messages_from(fitted, started.start), strict=False)
        return Record(
            token_ids=finished.token_ids,
            finish=finished.finish,
            seed=request.seed,
            pipeline=request.pipeline,
            model_name=model_name,
            model=model.name,
            revision=model.revision,
            system=request.system,
            stop=request.stop,
            max_tokens=len(request.prefix) + started.max_tokens,
            context_tokens=model.context_tokens,
            bot_name=request.bot_name,
            turns_read=turns_read,
            prompt_hash=prompt,
            # The reply's first tokens were drawn by the earlier code, with the earlier files.
            plugins=fingerprints | (earlier.plugins if earlier else {}),
            named={**named, **(earlier.named if earlier else {})},
            chosen_at=earlier.chosen_at if earlier else tuple(range(begun)),
            begun=begun,
            under_other_prompt=under_other_prompt,
            thinking=request.thinking,
            asked_at=request.asked_at,
            whole_quotes=started.whole_quotes,
            route=_routes.dump_python(finished.route, mode="json", exclude_defaults=True),
            unsatisfied=finished.unsatisfied,
            examples=fitted.examples,
            postscript=request.postscript,
            lore=tuple(
                PlacedLore(turn, note.key, note.text)
                for turn, message in read
                for note in message.notes
            ),
        )


def route_of(record: Record) -> Route:
    """How a stored reply's tokens were found."""
    return _routes.validate_python(record.route)


def chosen_model(settings: Settings, models: ModelPool) -> str:
    """The name of the model that answers. A saved choice is kept while the config lacks it."""
    name = settings.model or models.default
    if name not in models.entries:
        raise ChatError(
            tr(
                "The model {name} is no longer in the bot's config. Choose another with /model.",
                name=name,
            )
        )
    return name


def build_request(caller: Admitted, config: Config, messages: Sequence[Message]) -> Request:
    """A request for a reply to these messages, under the caller's settings."""
    settings, bot_name = caller.settings, caller.front_end.bot_name
    return Request(
        conversation=caller.conversation,
        messages=tuple(messages),
        pipeline=settings.pipeline,
        seed=secrets.randbits(32) if settings.seed is None else settings.seed,
        max_tokens=min(settings.max_tokens, config.max_tokens_limit),
        system=fill_placeholders(settings.system, bot_name),
        stop=tuple(settings.stop),
        bot_name=bot_name,
        thinking=THINKING[settings.thinking],
        asked_at=_local_time(time.time()),
    )


def plan_reply(caller: Admitted, config: Config, history: History) -> Plan:
    """A new reply to the history's last turn."""
    request = build_request(caller, config, messages_from(history))
    names = (file.name for turn in history.turns[-1:] for file in turn.attachments if file.digest)
    plan = Plan(request, tuple(turn.id for turn in history.turns), picture_names=tuple(names))
    return plan.changed(previous_start=_index_of(history, history.previous_start))


def plan_resumed(caller: Admitted, config: Config, history: History, record: Record) -> Plan:
    """The rest of a reply. Its recorded settings go on, so that it has one seed and pipeline."""
    plan = dataclasses.replace(plan_reply(caller, config, history), earlier=record)
    return _as_staged(plan, record).changed(
        pipeline=record.pipeline,
        seed=record.seed,
        system=record.system,
        stop=record.stop,
        thinking=record.thinking,
        asked_at=record.asked_at or _local_time(history.turns[-1].created),
        whole_quotes=record.whole_quotes,
        prefix=record.token_ids,
        route=route_of(record),
        previous_start=_index_of(history, record.turns_read[0]),
    )


def plan_recorded(conversation: str, history: History, turn: Turn, record: Record) -> Plan:
    """The request that made a reply, from those of the turns it read that still exist."""
    wanted = set(record.turns_read)
    read = {
        earlier.id: message
        for earlier, message in zip(history.turns, messages_from(history), strict=True)
        if earlier.id in wanted
    }
    request = Request(
        conversation=conversation,
        messages=tuple(read.values()),
        pipeline=record.pipeline,
        seed=record.seed,
        max_tokens=record.max_tokens,
        system=record.system,
        stop=record.stop,
        bot_name=record.bot_name,
        thinking=record.thinking,
        asked_at=record.asked_at or _local_time(turn.created),
        whole_quotes=record.whole_quotes,
        trim=False,
    )
    referred_to = (earlier.refers_to for earlier in history.turns if earlier.id in read)
    sources = frozenset([turn.id, *read, *filter(None, referred_to)])
    return _as_staged(Plan(request, tuple(read), record, sources), record)


def _as_staged(plan: Plan, record: Record) -> Plan:
    """The plan with what a character and its lore added to the recorded reply's prompt."""
    notes = collections.defaultdict[int, list[Note]](list)
    for lore in record.lore:
        notes[lore.turn].append(Note(lore.text, key=lore.key))
    return plan.changed(
        messages=tuple(
            dataclasses.replace(message, notes=tuple(notes[turn]))
            for turn, message in zip(plan.turn_ids, plan.request.messages, strict=True)
        ),
        examples=record.examples,
        postscript=record.postscript,
        bot_name=record.bot_name,
    )


def messages_from(history: History) -> tuple[Message, ...]:
    positions = {turn.id: index for index, turn in enumerate(history.turns)}
    return tuple(
        Message("assistant", turn.text, is_greeting=turn.is_greeting)
        if turn.role == "assistant"
        else _question(turn, history.quoted.get(turn.refers_to or 0), positions)
        for turn in history.turns
    )


def lone_message(turn: Turn) -> Message:
    """A person's message with its files, to be answered outside its conversation."""
    return _question(turn, None, {})


def _local_time(timestamp: float) -> str:
    return datetime.datetime.fromtimestamp(timestamp).astimezone().isoformat(timespec="seconds")


def _index_of(history: History, turn_id: int) -> int:
    return next((index for index, turn in enumerate(history.turns) if turn.id >= turn_id), 0)


def fill_placeholders(system: str, bot_name: str) -> str:
    """Fill in {date}, {time} and {bot}. Other braces, as in JSON, stay as they are."""
    now = datetime.datetime.now().astimezone()
    values = {"date": f"{now:%A, %B} {now.day}, {now.year}", "time": f"{now:%H:%M %Z}"}
    values |= {"bot": bot_name, "bot_name": bot_name}
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1].lower(), found[0]), system)


def prompt_hash(prompt_ids: Sequence[int]) -> str:
    return hashlib.sha256(",".join(map(str, prompt_ids)).encode()).hexdigest()[:32]


def _question(turn: Turn, quoted: Turn | None, positions: Mapping[int, int]) -> Message:
    """A person's message. Only the backend knows whether the turn that it quotes will fit too."""
    # Each name that a proxy or a bridge gives one account is a speaker of its own.
    author = f"{turn.author} as {turn.speaker}" if turn.is_alias else turn.author
    message = Message("user", _with_attachments(turn), author, turn.speaker)
    if quoted is None:
        return message
    whole = _quoting(quoted.speaker, _with_attachments(quoted), message.content)
    if quoted.id not in positions:
        return dataclasses.replace(message, content=whole)
    distance = positions[turn.id] - positions[quoted.id]
    # The turn just before needs no quote at all.
    short = message.content
    if distance != 1:
        excerpt = _after_pictures(quoted, clip(quoted.text, _EXCERPT_CHARACTERS))
        short = _quoting(quoted.speaker, excerpt, message.content)
    return dataclasses.replace(
        message, content=short, quote_distance=distance, with_whole_quote=whole
    )


def _quoting(speaker: str, quote: Content, content: Content) -> Content:
    lines = join(f"> {speaker} wrote: ", quote)
    quoted = change_text(lines, lambda text: "\n> ".join(text.splitlines()))
    *parts, last = parts_of(join(quoted, "\n\n", content))
    return join(*parts, last.rstrip() if isinstance(last, str) else last)


def _with_attachments(turn: Turn) -> Content:
    files = [
        f"[Attached file {file.name}]\n{file.text.strip()}"
        for file in turn.attachments
        if not file.digest
    ]
    return _after_pictures(turn, "\n\n".join(part for part in (*files, turn.text) if part))


def _after_pictures(turn: Turn, text: str) -> Content:
    """Pictures come first, as models are trained to see them."""
    return join(*(file.picture or NOT_SHOWN for file in turn.attachments if file.digest), text)
