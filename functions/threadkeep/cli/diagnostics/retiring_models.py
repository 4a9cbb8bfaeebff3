"""Tells which of the chosen models their provider is about to shut down, or has."""

import re
from collections.abc import Mapping

from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from threadkeep.models.names import OPENAI, split_name
from threadkeep.settings import DEFAULT_MODEL, PREFIX

# From OpenAI's deprecations. LangChain's profiles know of later ones, but give no dates and drop a model once it
# is gone.
_SHUTDOWNS = {
    "2026-10-23": "gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4.1-nano o1 o1-pro o3-mini o4-mini",
    "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
    "2027-01-14": "gpt-4o gpt-4o-mini gpt-4.1 gpt-4.1-mini",
}


def warning(setting: str, model: str, announced: str | None = None) -> str | None:
    """`announced` is the shutdown date, if the model's own server gave one."""
    provider, name = split_name(model)
    if provider != OPENAI:
        return None
    # A fine-tuned model and a dated snapshot go with their base model.
    base = re.sub(r"-\d{4}-\d\d-\d\d$", "", name.removeprefix("ft:").partition(":")[0])
    date = announced or next((day for day, names in _SHUTDOWNS.items() if base in names.split()), None)
    if not (date or _is_deprecated(base)):
        return None
    fate = f"whose shutdown date is {date}" if date else "which OpenAI has deprecated"
    such_as = "" if base == DEFAULT_MODEL else f", such as {DEFAULT_MODEL}"
    return f"{PREFIX}{setting} is {model}, {fate}. Set it to a current model{such_as}."


def warnings(models: Mapping[str, str]) -> list[str]:
    """`models` maps each setting to its value."""
    return [found for setting, model in models.items() if model and (found := warning(setting, model))]


def _is_deprecated(name: str) -> bool:
    profile = ChatOpenAI(model=name, api_key=SecretStr("none")).profile or {}
    return profile.get("status") == "deprecated"
