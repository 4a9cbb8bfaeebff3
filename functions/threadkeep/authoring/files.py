"""How a graph gets at the user's files: its models by themselves, and its code with `read_file`."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from threadkeep.authoring.context import RUN, RunContext, current_run
from threadkeep.compat import model_inputs
from threadkeep.files.references import is_file_id, references_in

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


def show_files_to_models() -> None:
    model_inputs.before_sending(_name_files, _with_files)


def _name_files(messages: list[Any]) -> bool:
    return RUN.get(None) is not None and any(map(references_in, messages))


def _with_files(model: Any, messages: list[Any]) -> list[Any]:
    from threadkeep.files.prompts import Prompts

    run = current_run()
    run.prompts = run.prompts or Prompts(_attachments(run))
    return run.prompts.with_files(messages, model.profile or {})


def _attachments(run: RunContext) -> "Attachments":
    from threadkeep.files.attachments import Attachments

    return Attachments(run.backend, run.caller.owner, run.fence.thread_key)
