"""As many approvals as one reply can hold, wherever a reply lists them."""

from collections.abc import Sequence

from threadkeep import reply_size
from threadkeep.approvals.views import ApprovalView


def fitting(approvals: Sequence[ApprovalView], room: int = reply_size.PAGE_BYTES) -> list[ApprovalView]:
    """The first ones, and always one: if that is too large even alone, it comes without its largest fields."""
    page = reply_size.leading((each.model_dump(mode="json") for each in approvals), room)
    if len(page) == 1 and (first := reply_size.abridged(page[0], room)) is not page[0]:
        return [ApprovalView.model_validate(first)]
    return list(approvals[: len(page)])
