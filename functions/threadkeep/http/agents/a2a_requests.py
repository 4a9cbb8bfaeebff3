"""The parameters of A2A's methods, in versions 1.0 and 0.3, and a message as a graph's input."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, Field

from threadkeep.errors import Invalid
from threadkeep.graphs.client_json import as_text
from threadkeep.graphs.inputs import Inputs
from threadkeep.http.agents.json_rpc import Json, Params

HistoryScope = Literal["context", "task"]


class Part(Params):
    text: str | None = None
    data: Any = None
    # A file: the first in 0.3, and the others in 1.0.
    file: Any = None
    raw: Any = None
    url: Any = None


class Message(Params):
    message_id: Annotated[str, Field(min_length=1, max_length=255)]
    role: Literal["ROLE_USER", "user"]
    parts: Annotated[list[Part], Field(min_length=1)]
    context_id: str = ""
    task_id: str = ""
    # How Agent Server takes a resume.
    command: Any = None


class WithHistory(Params):
    history_length: Annotated[int | None, Field(ge=0)] = None
    history_scope: HistoryScope | None = None


class Configuration(WithHistory):
    return_immediately: bool = False
    # 0.3 says the opposite.
    blocking: bool = True
    push: Any = Field(
        None, validation_alias=AliasChoices("taskPushNotificationConfig", "pushNotificationConfig")
    )


class Send(Params):
    message: Message
    configuration: Configuration = Field(default_factory=Configuration)
    context: Json = Field(default_factory=dict)


class OneTask(WithHistory):
    id: str


class ListTasks(WithHistory):
    context_id: str = ""
    status: str = ""
    page_size: Annotated[int, Field(ge=1, le=100)] = 50
    page_token: str = ""
    status_timestamp_after: (
        Annotated[datetime, AfterValidator(lambda at: at if at.tzinfo else at.replace(tzinfo=UTC))] | None
    ) = None
    include_artifacts: bool = False


def input_from(message: Message, inputs: Inputs) -> Any:
    """Text is one message of the user's, and data gives fields of the input. Data that fits none joins the text."""
    texts, fields = list[str](), dict[str, Any]()
    for part in message.parts:
        if any(each is not None for each in (part.file, part.raw, part.url)):
            raise Invalid(
                "This agent takes text and data parts, and no files.", code="content_type_not_supported"
            )
        if (part.text is None) == (part.data is None):
            raise Invalid("Each part must have either `text` or `data`.")
        if part.text is not None:
            texts.append(part.text)
        elif isinstance(part.data, dict):
            unknown = {name: part.data[name] for name in inputs.unknown(part.data)}
            if repeated := fields.keys() & part.data.keys():
                raise Invalid(f"Two data parts give `{min(repeated)[:100]}`.")
            fields |= {name: value for name, value in part.data.items() if name not in unknown}
            texts += [as_text(unknown)] if unknown else []
        else:
            texts.append(as_text(part.data))
    text, given = "\n\n".join(each for each in texts if each.strip()), inputs.of(fields)
    if not text:
        if all(part.data is None for part in message.parts):
            raise Invalid("The message's text is blank.")
        return given
    if not inputs.takes_messages:
        names = ", ".join(sorted(inputs.fields or ["input"]))
        raise Invalid(
            f"This agent has no `messages` in its input. Send only data parts, with these keys: {names}.",
            code="graph_takes_no_messages",
        )
    if "messages" in given:
        raise Invalid("Send text, or `messages` in a data part, and not both.")
    return {**given, "messages": [{"role": "user", "content": text, "id": message.message_id}]}
