"""Puts files in place of their references, in the messages of one call to a model. The state keeps the references."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.files import limits
from threadkeep.files.attachments import Attachment, Attachments
from threadkeep.files.records import FileRecord
from threadkeep.files.references import file_ids, id_in, references_in
from threadkeep.models.provider_errors import from_provider

# What providers answer to a damaged, oversized or unwanted file.
_REFUSALS = (400, 413, 415, 422)

_GONE = "It is no longer available."
_REFUSED = "It is left out, since a request with it was refused. The user may attach it again."
_NO_ROOM = "It is left out, to make room for newer files. The user may attach it again."
_UNREADABLE = "It is left out, since you cannot read this type of file."
_REPEATED = "It is shown further on."


class Prompts:
    """For one attempt at a run."""

    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        # Of the last call: the bytes that it held, and the files of the newest message that had any.
        self._loaded: dict[str, bytes] = {}
        self._newest: list[str] = []

    def with_files(self, messages: Sequence[BaseMessage], profile: Mapping[str, Any]) -> list[BaseMessage]:
        """A file that cannot be shown becomes a note, so that it never stops its thread. `profile` is the model's."""
        known = self._attachments.look_up(file_ids(messages))
        asked = next((each for each in reversed(messages) if isinstance(each, HumanMessage)), None)
        if retried := [each for each in file_ids(asked) if known[each].refused]:
            self._attachments.mark(retried, refused=False)
            known = self._attachments.look_up(list(known))
        shown: dict[FileRecord, bytes] = {}
        newest: list[str] = []
        filled = []
        # Newest first, so that it is the old files that find no room.
        for message in reversed(messages):
            if references_in(message):
                content: list[Any] = []
                for block in message.content:
                    file_id = id_in(block)
                    content += self._blocks(file_id, known[file_id], shown, profile) if file_id else [block]
                message = message.model_copy(update={"content": content})
                newest = newest or [each.id for each in shown]
            filled.append(message)
        self._loaded, self._newest = {file.id: data for file, data in shown.items()}, newest
        return filled[::-1]

    def note_failure(self, error: BaseException) -> None:
        """A provider does not say what it objects to. Sent again on every turn, a bad file would fail them all."""
        if self._newest and (failed := from_provider(error)) and failed.status in _REFUSALS:
            self._attachments.mark(self._newest, refused=True)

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
