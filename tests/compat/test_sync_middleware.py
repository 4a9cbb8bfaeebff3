"""Middleware with only sync hooks, as LangChain's own guide writes it."""

import subprocess
import sys

from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain_core.tools import tool

from tests.support.graphs import agent
from tests.support.model import call, hold
from tests.support.waiting import eventually, in_background
from threadkeep import ApprovalMiddleware, caller


@wrap_model_call
def greets(request, handler):
    return handler(request.override(system_prompt=f"Serve {caller().user}."))


@wrap_tool_call
def shouts(request, handler):
    result = handler(request)
    return result.model_copy(update={"content": result.content.upper()})


# In a process of its own, since the patch cannot be undone.
STOCK = """
import asyncio
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
for wrap in (wrap_model_call, wrap_tool_call):
    middleware = wrap(lambda request, handler: "done")
    try:
        print(asyncio.run(getattr(middleware, "a" + wrap.__name__)(None, None)))
    except NotImplementedError:
        print("refused")
"""


def test_langchain_alone_refuses_sync_hooks_in_an_async_run():
    """If this fails, drop `compat.sync_middleware`."""
    done = subprocess.run([sys.executable, "-c", STOCK], check=True, capture_output=True, text=True)
    assert done.stdout.split() == ["refused", "refused"]


def test_sync_hooks_wrap_the_model_and_a_gated_async_tool(serve, model):
    paid = []

    @tool
    async def pay() -> str:
        """Pays."""
        paid.append(1)
        return "paid"

    model.script(call("pay"))
    alice = serve({"g": agent(model, [pay], greets, shouts, ApprovalMiddleware(["pay"]))}).client()
    assert (alice.decide(alice.ask("go"), "approve")["answer"], paid) == ("Done: PAID", [1])
    assert model.requests[0].system == "Serve alice."


def test_a_cancel_stops_the_model_call_inside_a_sync_hook(serve, model):
    left = []

    @wrap_model_call
    def retries(request, handler):
        try:
            return handler(request)
        except Exception:
            return handler(request)
        finally:
            left.append(1)

    model.script(held := hold())
    app = serve({"g": agent(model, [], retries)})
    asking = in_background(app.client().ask, "go")
    held.wait_until_reached()
    run = app.db.row("SELECT run_id FROM threadkeep.runs")
    app.client().post(f"/chat/runs/{run['run_id']}/cancel")
    eventually(lambda: left)
    held.release()
    assert (asking.result()["status"], len(model.requests)) == ("cancelled", 1)
