"""A mail that asks for an approval, and the page behind its link."""

from dataclasses import dataclass, field
from urllib.parse import urlencode

from threadkeep.channels import link_pages, links
from threadkeep.http.turns import TurnView, turn_view
from threadkeep.testing.deployment import Deployment


class LinkRefused(AssertionError):
    def __init__(self, page: link_pages.Page) -> None:
        causes = {
            409: "it has been decided",
            410: "it has expired or was withdrawn",
            422: "it takes no such answer",
        }
        cause = causes.get(page.status, "its page failed")
        super().__init__(f"The link did not decide its approval: {cause} (HTTP {page.status}).")
        self.status, self.page = page.status, page.body


@dataclass(frozen=True)
class Mail:
    """`link` is a path."""

    to: str
    subject: str
    text: str = field(repr=False)
    html: str = field(repr=False)
    link: str = field(repr=False)
    _deployment: Deployment = field(repr=False, compare=False)

    def open(self) -> str:
        """The HTML of the page that the link leads to."""
        return self._request("GET").body

    def approve(self) -> TurnView:
        return self._submit(decision="approve")

    def reject(self, message: str = "") -> TurnView:
        return self._submit(decision="reject", message=message)

    def respond(self, text: str) -> TurnView:
        """Types an answer. An answer with several fields is typed as JSON."""
        return self._submit(decision="respond", message=text)

    @property
    def _token(self) -> str:
        return self.link.rpartition("/")[2]

    def _request(self, method: str, body: str = "") -> link_pages.Page:
        request = link_pages.Request(method, self._token, body=body.encode())
        return link_pages.respond(self._deployment.engine.backend, request)

    def _submit(self, **form: str) -> TurnView:
        link = links.find(self._deployment.db, self._token)
        page = self._request("POST", urlencode(form))
        if link is None or page.status != 303:
            raise LinkRefused(page)
        return turn_view(*self._deployment.turn(link.approval.run_id))


def mails(deployment: Deployment) -> list[Mail]:
    deployment.wait()
    kept = reversed(deployment.mailbox.mails())
    return [Mail(each.to, each.subject, each.text, each.html, each.link, deployment) for each in kept]
