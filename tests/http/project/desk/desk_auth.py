"""A help desk that signs people in with keys of its own, and keeps each desk's threads apart."""

from langgraph_sdk import Auth

GITHUB_TOKEN = "kept-out-of-storage-0001"
PEOPLE = {
    "key-of-ann-at-billing": {"identity": "ann", "desk": "billing", "permissions": ["threadkeep-operator"]},
    "key-of-ann-at-returns": {"identity": "ann", "desk": "returns", "permissions": ["threadkeep-operator"]},
    "key-of-bo-at-billing": {"identity": "bo", "desk": "billing", "permissions": ["supervisors"]},
    "key-of-ann-suspended": {"identity": "ann", "desk": None, "permissions": ["threadkeep-operator"]},
}

auth = Auth()


@auth.authenticate
async def who(headers):
    key = headers.get(b"x-api-key", b"").decode()
    if key not in PEOPLE:
        raise Auth.exceptions.HTTPException(401, "Unknown key", {"WWW-Authenticate": "Key"})
    return {**PEOPLE[key], "github_token": GITHUB_TOKEN, "came_with": key}


@auth.on
async def own_desk(ctx, value):
    if ctx.user.desk is None:
        return False
    value.setdefault("metadata", {})["desk"] = ctx.user["desk"]
    return {"desk": ctx.user.desk}


@auth.on.store
async def own_shelf(ctx, value):
    assert ctx.user.desk, "You have no desk"
    value["namespace"] = (ctx.user.desk, *(value["namespace"] or ()))
