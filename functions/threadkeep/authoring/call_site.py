"""Tells whether the code that called a function makes any use of its result."""

import dis
from types import FrameType

# What Python runs between the start of an `await` and its result.
_AWAITING = {"YIELD_VALUE", "RESUME", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND"}


def ignores_result(caller: FrameType, *, awaited: bool) -> bool:
    """True for a call that is a statement of its own. Any code that is not recognised counts as a use."""
    instructions = list(dis.get_instructions(caller.f_code))
    current = [each.opname for each in instructions if each.offset <= caller.f_lasti][-1]
    following = (each.opname for each in instructions if each.offset > caller.f_lasti)
    # The caller of a task's first coroutine is the event loop, which says nothing of who awaits the task.
    if awaited and current not in ("SEND", *_AWAITING):
        return False
    return next((each for each in following if each not in _AWAITING), None) == "POP_TOP"
