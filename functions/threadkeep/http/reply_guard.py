"""What every reply passes last, whichever route made it: one that Lambda cannot carry is sent in another way."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threadkeep import reply_size
from threadkeep.http import problems

PART = "reply_part"
# Mangum sends these as they are, and may send any other in base64.
_TEXT = ("text/", "application/json", problems.MEDIA_TYPE)


class ReplyGuard:
    """Holds a reply back only behind API Gateway, where it is sent whole in any case, or to give a part of it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        limited, in_parts = "aws.event" in scope, PART.encode() in scope.get("query_string", b"")
        if scope["type"] != "http" or not (limited or in_parts):
            return await self._app(scope, receive, send)
        start: Message = {}
        chunks: list[bytes] = []

        async def hold(message: Message) -> None:
            if message["type"] == "http.response.start":
                return start.update(message)
            chunks.append(message.get("body", b""))
            if message.get("more_body"):
                return None
            body, headers = b"".join(chunks), Headers(raw=start["headers"])
            binary = not headers.get("content-type", "text/").startswith(_TEXT)
            too_large = limited and not reply_size.fits(body, binary=binary)
            if too_large or in_parts:
                from threadkeep.http.large_replies import Reply

                reply = Reply(scope, start["status"], headers, body)
                if other := reply.part() or (too_large and reply.smaller()):
                    return await other(scope, receive, send)
            await send(start)
            return await send({"type": "http.response.body", "body": body})

        return await self._app(scope, receive, hold)
