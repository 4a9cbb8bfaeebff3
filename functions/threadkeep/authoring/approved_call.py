"""Holds the middleware listed after `ApprovalMiddleware` to the call that was approved."""

import copy
from collections.abc import Collection
from typing import Any

from langchain_core.tools.base import FILTERED_ARGS

_ABSENT = object()
_REPEATED = "A middleware tried to repeat an approved call. List ApprovalMiddleware last."


class ApprovedCall:
    """Leave to start one tool with these arguments: once, unless it is `repeatable`."""

    def __init__(
        self, name: str, args: dict[str, Any], declared: Collection[str], *, repeatable: bool
    ) -> None:
        """`declared` are the arguments that the tool shows to a model. A middleware may supply any others."""
        self._name, self._args, self._repeatable = name, copy.deepcopy(args), repeatable
        # LangChain leaves these names out of the arguments that it reports, even if they are the tool's own.
        self._compared = {*(declared or args)} - {*FILTERED_ARGS}
        self._parent: object = None
        self._starts = 0

    def admits(self, name: str | None, args: dict[str, Any] | None, parent: object) -> bool:
        """Call it as a tool starts. `parent` is the run that starts it."""
        if self._starts and parent != self._parent:
            return True  # The approved tool hands its call on to another.
        if name != self._name or any(
            (args or {}).get(each, _ABSENT) != self._args.get(each, _ABSENT) for each in self._compared
        ):
            if self._starts:
                self._starts += 1
                raise RuntimeError(_REPEATED)
            return False
        self._parent, self._starts = parent, self._starts + 1
        self.refuse_repeat()
        return True

    def refuse_repeat(self) -> None:
        if self._starts > 1 and not self._repeatable:
            raise RuntimeError(_REPEATED)
