"""Shows an approval and asks what to do with it."""

import json
from datetime import datetime
from typing import Any

from threadkeep.cli.chat_client.api import Json
from threadkeep.cli.chat_client.terminal import Terminal, visible_json, visible_name

# Choices of the chat's own, beside the API's decisions.
LATER, CHECK, WITHDRAW = "later", "check", "withdraw"

_KEYS = {"approve": "a", "reject": "r", "edit": "e", "respond": "s", CHECK: "c", WITHDRAW: "w", LATER: "l"}
_TITLES = {
    "tool": "Approval needed",
    "question": "The agent asks",
    "breakpoint": "Paused at a breakpoint",
    "unknown_outcome": "This call was started, and its outcome is unknown",
}
_UNKNOWN_OUTCOME = "approve calls it again, respond records that it did happen, reject goes on without it"


def show(terminal: Terminal, approval: Json) -> None:
    title, action = _TITLES.get(approval["kind"], "Paused"), approval["action"]
    terminal.say(f"┌ {title}" + (f": {visible_name(action['name'])}" if action else ""), "bold yellow")
    fields = action["args"] if action else approval["value"]
    if isinstance(fields, dict):
        for name, value in fields.items():
            terminal.say(f"│ {visible_name(name)}: {visible_json(value)}")
    elif fields is not None:
        terminal.say(f"│ {visible_json(fields)}")
    if description := approval.get("description"):
        terminal.say(f"│ {visible_json(description)}")
    if refused := approval.get("refused"):
        terminal.say("│ The last answer was not accepted.", "red")
        for each in refused["errors"]:
            terminal.say(f"│ {visible_name(each['label'])}: {visible_name(each['message'])}", "red")
    for ran in approval["already_ran"]:
        terminal.say(
            f"│ Already ran here ({ran['state']}): {visible_json(ran['name'])} {visible_json(ran['args'])}",
            "yellow",
        )
    if not approval["can_decide"]:
        (kind, who), *_ = (approval["approver"] or {"the": "owner"}).items()
        terminal.say(f"└ Waiting for {'an operator' if kind == 'operators' else f'{kind} {who}'}", "dim")
    elif approval["kind"] == "unknown_outcome":
        terminal.say(f"└ {_UNKNOWN_OUTCOME}", "dim")
    elif approval["expires_at"]:
        deadline = datetime.fromisoformat(approval["expires_at"]).astimezone()
        terminal.say(f"└ Expires {deadline:%Y-%m-%d %H:%M %Z}", "dim")
    else:
        terminal.say("└", "dim")


def choose(terminal: Terminal, approval: Json) -> Json:
    """The body of a decision, or one of the chat's own choices. Enter alone never decides."""
    choices = list(approval["allowed_decisions"]) if approval["can_decide"] else [CHECK]
    if approval["kind"] != "unknown_outcome":
        choices.append(WITHDRAW)
    keys = {_KEYS.get(choice, choice): choice for choice in [*choices, LATER]}
    menu = ", ".join(choice.replace(key, f"[{key}]", 1) for key, choice in keys.items())
    while (choice := keys.get(typed := terminal.read(f"{menu}? ").lower(), typed)) not in keys.values():
        terminal.say(f"Type one of: {', '.join(keys)}.", "dim")
    if choice == "reject" and (reason := terminal.read("Reason (optional): ")):
        return {"decision": choice, "message": reason}
    if choice == "edit":
        return _edit(terminal, approval)
    if choice == "respond":
        while not (answer := terminal.read("Answer (text or JSON): ")):
            pass
        wants_text = (approval["answer_schema"] or {}).get("type") == "string"
        return {"decision": choice, "value": answer if wants_text else _json_or_text(answer)}
    return {"decision": choice}


def _edit(terminal: Terminal, approval: Json) -> Json:
    terminal.say("Type a new value, or press Enter to keep one.", "dim")
    args = dict((approval["action"] or {}).get("args") or {})
    for name, value in args.items():
        if typed := terminal.read(f"  {visible_name(name)} [{visible_json(value)}]: "):
            # What was text stays text: an account number is not a number.
            args[name] = typed if isinstance(value, str) and typed[0] != '"' else _json_or_text(typed)
    if terminal.read(f"Approve with {visible_json(args)}? [y/N] ").lower() in ("y", "yes"):
        return {"decision": "edit", "args": args}
    return choose(terminal, approval)


def _json_or_text(typed: str) -> Any:
    try:
        value = json.loads(typed)
        json.dumps(value, allow_nan=False)
    except ValueError:
        return typed
    return value
