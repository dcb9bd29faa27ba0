"""The routes that an interaction's token opens. They need no permission in the channel."""

import time

from . import payloads, rules
from .entities import (
    AUTOCOMPLETE,
    COMMAND,
    COMPONENT,
    DEFAULT,
    EPHEMERAL,
    LOADING,
    MENU_ANSWER,
    MODAL_SUBMIT,
    SLASH_ANSWER,
    Message,
    time_of,
)
from .rules import ApiError, require

_MESSAGE, _THINKING, _ACKNOWLEDGE, _UPDATE, _CHOICES, _MODAL = 4, 5, 6, 7, 8, 9
_RESPONSES = {
    COMMAND: (_MESSAGE, _THINKING, _MODAL),
    COMPONENT: (_MESSAGE, _THINKING, _ACKNOWLEDGE, _UPDATE, _MODAL),
    AUTOCOMPLETE: (_CHOICES,),
    MODAL_SUBMIT: (_MESSAGE, _THINKING, _ACKNOWLEDGE, _UPDATE),
}
_TOKEN_SECONDS = 15 * 60


class InteractionRoutes:
    def __init__(self, state):
        self._state = state

    def table(self):
        base = f"/webhooks/{{application:{self._state.bot.id}}}/{{token}}"
        message = base + "/messages/{message}"
        return [
            ("POST", "/interactions/{id_}/{token}/callback", self.respond),
            ("POST", base, self.follow_up),
            ("GET", message, self.fetch_response),
            ("PATCH", message, self.edit_response),
            ("DELETE", message, self.delete_response),
        ]

    def respond(self, body, uploads, id_, token):
        interaction = self._state.interactions.get(token)
        if interaction and interaction.acknowledged_after is not None:
            raise ApiError(400, 40060, "Interaction has already been acknowledged")
        age = time.time() - time_of(int(id_))
        if not interaction or interaction.expired or age > self._state.response_seconds:
            raise ApiError(404, 10062, "Unknown interaction")
        require(body["type"] in _RESPONSES[interaction.type], "wrong type of response")
        self._apply(interaction, body["type"], body.get("data") or {}, uploads)
        interaction.acknowledged_after = age
        answer = {"interaction": {"id": id_, "type": interaction.type}}
        if original := interaction.original:
            answer["interaction"]["response_message_id"] = str(original.id)
            message = payloads.message(self._state, original)
            answer["resource"] = {"type": body["type"], "message": message}
        return answer

    def follow_up(self, body, uploads, application, token):
        interaction = self._live(token)
        # The first follow-up takes the place of "thinking", and keeps its visibility.
        if interaction.original and interaction.original.flags & LOADING:
            return self.edit_response(body, uploads, application, token, "@original")
        return payloads.message(self._state, self._post(interaction, body, uploads))

    def fetch_response(self, body, uploads, application, token, message):
        return payloads.message(self._state, self._find(token, message))

    def edit_response(self, body, uploads, application, token, message):
        return payloads.message(self._state, self._edit(self._find(token, message), body, uploads))

    def delete_response(self, body, uploads, application, token, message):
        self._state.delete(self._find(token, message))

    def _apply(self, interaction, kind, data, uploads):
        interaction.deferred = kind in (_THINKING, _ACKNOWLEDGE)
        if kind in (_MESSAGE, _THINKING):
            interaction.original = self._post(interaction, data, uploads, kind == _THINKING)
        elif kind == _CHOICES:
            rules.check_choices(data["choices"])
            interaction.choices = data["choices"]
        elif kind == _MODAL:
            rules.check_modal(data)
            interaction.modal = data
        else:
            require(interaction.source, "there is no message to update")
            if kind == _UPDATE:
                self._edit(interaction.source, data, uploads)
            interaction.original = interaction.source

    def _post(self, interaction, body, uploads, thinking=False):
        state = self._state
        kind = DEFAULT
        if interaction.type == COMMAND and not interaction.messages:
            kind = MENU_ANSWER if "target_id" in interaction.data else SLASH_ANSWER
        flags = body.get("flags", 0) & EPHEMERAL | (LOADING if thinking else 0)
        message = Message(interaction.channel, state.bot, type=kind, flags=flags)
        message.extra = dict.fromkeys(("webhook_id", "application_id"), str(state.bot.id))
        if not thinking:
            state.fill(message, body, uploads)
        interaction.messages.append(state.post(message, body.get("allowed_mentions")))
        return message

    def _edit(self, message, body, uploads):
        if message.channel.archived and not message.private:
            raise ApiError(400, 50083, "Thread is archived")
        self._state.fill(message, body, uploads).flags &= ~LOADING
        self._state.edit(message, body.get("allowed_mentions"))
        return message

    def _live(self, token):
        interaction = self._state.interactions.get(token)
        if interaction is None or interaction.acknowledged_after is None:
            raise ApiError(404, 10015, "Unknown Webhook")
        if interaction.expired or time.time() - time_of(interaction.id) > _TOKEN_SECONDS:
            raise ApiError(401, 50027, "Invalid Webhook Token")
        if interaction.channel.id not in self._state.channels:
            raise ApiError(404, 10003, "Unknown Channel")
        return interaction

    def _find(self, token, id_):
        interaction = self._live(token)
        own = {str(message.id): message for message in interaction.messages}
        message = interaction.original if id_ == "@original" else own.get(id_)
        if message is None or message.deleted:
            raise ApiError(404, 10008, "Unknown Message")
        return message
