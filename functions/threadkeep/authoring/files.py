"""How a graph gets at the user's files: its models by themselves, and its code with the functions here."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import MessageLikeRepresentation, convert_to_messages

from threadkeep.authoring.context import RUN, RunContext, current_run
from threadkeep.aws.telemetry import logger
from threadkeep.compat import model_inputs
from threadkeep.files.references import file_ids, is_file_id, references_in

if TYPE_CHECKING:
    from threadkeep.files.attachments import Attachments


@dataclass(frozen=True)
class File:
    id: str
    content_type: str
    filename: str
    data: bytes = field(repr=False)


def read_file(file_id: str) -> File:
    """One of the caller's files. Raises `threadkeep.errors.NotFound` if it is gone, or is someone else's."""
    from threadkeep.files.records import missing

    attachments = _attachments(current_run())
    if not is_file_id(file_id):
        raise missing(str(file_id))
    file = attachments.attach(file_id, attachments.look_up([file_id])[file_id])
    return File(file.id, file.content_type, file.filename, attachments.read(file))


async def aread_file(file_id: str) -> File:
    return await asyncio.to_thread(read_file, file_id)


def inline_files(messages: Iterable[MessageLikeRepresentation]) -> model_inputs.Sending:
    """For a provider's own client. `with` or `async with` gives LangChain messages that hold their files' bytes.

    Make the call inside the block, so that a file that the provider refuses is left out of later turns.
    """
    given = convert_to_messages(messages)
    return model_inputs.Sending(given, partial(_request, {}) if _name_files(given) else None)


def show_files_to_models() -> None:
    model_inputs.before_sending(_name_files, _request_for)
    model_inputs.before_counting(_for_counting)


def _name_files(messages: list[Any]) -> bool:
    return any(map(references_in, messages))


def _request_for(model: Any, messages: list[Any]) -> model_inputs.Request:
    return _request(model.profile or {}, messages)


def _request(profile: Mapping[str, Any], messages: list[Any]) -> model_inputs.Request:
    from threadkeep.files.prompts import Prompts, with_notes

    if (run := RUN.get(None)) is None:
        # Nothing says whose files these are, and an id alone must not open one.
        logger.warning(
            "A model was called outside a run's context, so it gets a note in place of each file. "
            "In a node, start threads with LangChain's ContextThreadPoolExecutor or with asyncio.to_thread."
        )
        return model_inputs.Request(with_notes(messages))
    if run.prompts is None:
        brought = file_ids([run.claim.request, [each.decision for each in run.answers]])
        run.prompts = Prompts(_attachments(run), brought)
    return run.prompts.request(messages, profile)


def _for_counting(messages: list[Any]) -> list[Any]:
    """No bytes: one `trim_messages` counts many times, and each count may be a request to the provider."""
    if not _name_files(messages):
        return messages
    from threadkeep.files.prompts import with_notes

    return with_notes(messages)


def _attachments(run: RunContext) -> "Attachments":
    from threadkeep.files.attachments import Attachments

    return Attachments(run.backend, run.caller.owner, run.fence.thread_key)
