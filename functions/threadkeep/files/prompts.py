"""Puts files in place of their references, in the messages of one call to a model. The state keeps the references."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from threadkeep.compat.model_inputs import Request
from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.files import limits
from threadkeep.files.attachments import Attachment, Attachments
from threadkeep.files.records import FileRecord
from threadkeep.files.references import file_ids, replace_references
from threadkeep.models.provider_errors import from_provider

# What providers answer to a damaged, oversized or unwanted file.
_REFUSALS = (400, 413, 415, 422)

_GONE = "It is no longer available."
_REFUSED = "It is left out, since a request with it was refused. The user may attach it again."
_NO_ROOM = "It is left out, to make room for newer files. The user may attach it again."
_UNREADABLE = "It is left out, since you cannot read this type of file."
_REPEATED = "It is shown further on."
_OUT_OF_REACH = "It is left out, since files cannot be shown in this request."


class Prompts:
    """For one attempt at a run."""

    def __init__(self, attachments: Attachments, brought: Sequence[str]) -> None:
        """`brought` are the files that the run's own input names."""
        self._attachments, self._brought = attachments, brought
        # The bytes that the last call held.
        self._loaded: dict[str, bytes] = {}
        # A retry or a fallback model still gets these. It is later turns that go without.
        self._just_refused: set[str] = set()

    def request(self, messages: Sequence[BaseMessage], profile: Mapping[str, Any]) -> Request:
        """A file that cannot be shown becomes a note, so that it never stops its thread. `profile` is the model's."""
        stored = self._attachments.look_up(file_ids(messages))
        # The input alone does not show that a file was attached again: a client may send the whole conversation.
        asked = next((each for each in reversed(messages) if isinstance(each, HumanMessage)), None)
        again = self._just_refused | set(file_ids(asked)).intersection(self._brought)
        known = {key: replace(each, refused=False) if key in again else each for key, each in stored.items()}
        shown: dict[FileRecord, bytes] = {}
        newest: list[str] = []
        filled = []
        # Newest first, so that it is the old files that find no room.
        for message in reversed(messages):
            filled.append(
                replace_references(message, lambda each: self._blocks(each, known[each], shown, profile))
            )
            newest = newest or [each.id for each in shown]
        if retried := [each.id for each in shown if stored[each.id].refused]:
            self._attachments.mark(retried, refused=False)
        self._loaded = {file.id: data for file, data in shown.items()}
        return Request(filled[::-1], partial(self._note_failure, newest) if newest else None)

    def _note_failure(self, newest: list[str], error: Exception) -> None:
        """A provider does not say what it objects to. Sent again on every turn, a bad file would fail them all."""
        if (failed := from_provider(error)) and failed.status in _REFUSALS:
            self._just_refused.update(newest)
            self._attachments.mark(newest, refused=True)

    def _blocks(
        self, file_id: str, known: Attachment, shown: dict[FileRecord, bytes], profile: Mapping[str, Any]
    ) -> list[dict[str, Any]]:
        """Adds to `shown`. The model is told the id, which it can pass to a tool."""
        try:
            file = self._attachments.attach(file_id, known)
            label = f"File {file.filename}, id {file.id}."
            if reason := _left_out(file, known, list(shown), profile):
                return [_note(f"{label} {reason}")]
            shown[file] = self._loaded.get(file_id) or self._attachments.read(file)
        except (NotFound, Conflict, Invalid):
            return [_note(f"File with id {file_id}. {_GONE}")]
        return [_note(label), _data_block(file, shown[file])]


def with_notes(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """For a call without bytes. A provider would take a reference for one of its own files, and refuse it."""
    return [
        replace_references(message, lambda each: [_note(f"File with id {each}. {_OUT_OF_REACH}")])
        for message in messages
    ]


def _left_out(
    file: FileRecord, known: Attachment, shown: list[FileRecord], profile: Mapping[str, Any]
) -> str | None:
    if file in shown:
        return _REPEATED
    if known.refused:
        return _REFUSED
    # Many profiles deny `pdf_inputs` to a model that does read PDFs, so that alone counts for nothing.
    if profile.get("image_inputs") is False and not (
        file.content_type == limits.PDF and profile.get("pdf_inputs")
    ):
        return _UNREADABLE
    return None if limits.fit_one_request([*shown, file]) else _NO_ROOM


def _note(text: str) -> dict[str, Any]:
    return {"type": "text", "text": f"[{text}]"}


def _data_block(file: FileRecord, data: bytes) -> dict[str, Any]:
    block = {"type": "image", "base64": base64.b64encode(data).decode(), "mime_type": file.content_type}
    if file.content_type != limits.PDF:
        return block
    # OpenAI needs `filename`. Bedrock takes `name`, which must be unique and have only letters, digits and hyphens.
    return {**block, "type": "file", "filename": file.filename, "name": file.id.replace("_", "-")}
