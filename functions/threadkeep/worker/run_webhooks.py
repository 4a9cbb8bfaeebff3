"""Calls the `webhook` that a run was started with, and sends what LangGraph's server sends."""

import asyncio
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

import httpx

from threadkeep.aws.telemetry import logger
from threadkeep.channels import webhooks
from threadkeep.channels.webhook_policy import Target
from threadkeep.engine.engine import Engine
from threadkeep.errors import Invalid, NotFound
from threadkeep.graphs.client_json import as_text
from threadkeep.identity import Caller
from threadkeep.jobs.queue import Job
from threadkeep.service import assistants, run_output, run_read
from threadkeep.service.run_read import Run
from threadkeep.service.threads.state_read import CheckpointAddress, ThreadState
from threadkeep.storage.database import Row
from threadkeep.text import digest

_CONNECT_SECONDS = 5
_RUN = "SELECT caller, request, started_at FROM threadkeep.runs WHERE run_id = %(id)s"
_KWARGS = ("input", "command", "config", "context", "interrupt_before", "interrupt_after", "webhook")


def deliver(engine: Engine, job: Job) -> None:
    """Raises if it should be sent again. The policy is that of today, and not that of the run's start."""
    policy, row = engine.keys.webhooks, engine.db.row(_RUN, id=job.payload["id"])
    if policy is None or row is None:
        return
    try:
        target = policy.target(row["request"]["webhook"])
    except Invalid as refusal:
        logger.warning("A run's webhook is not called", job_id=job.job_id, detail=refusal.detail)
        return
    payload = _payload(engine, job.payload["id"], row)
    body = as_text({name: payload[name] for name in policy.allowed_fields or payload if name in payload})
    # Not signed with WEBHOOK_SECRET: whoever chose this address could pass a signed body on as ours.
    headers = {
        "content-type": "application/json",
        "user-agent": "threadkeep",
        "webhook-id": f"msg_{digest(job.job_id)}",
        **target.headers,
    }
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        webhooks.check_reply(job, runner.run(_post(target, headers, body.encode())))


async def _post(target: Target, headers: Mapping[str, str], body: bytes) -> httpx.Response:
    """Async for its deadline: a server that answers a byte at a time never trips a timeout on reads."""
    url, failure = target.url, None
    timeout = httpx.Timeout(None, connect=_CONNECT_SECONDS)
    # A client of its own: it pools connections by address, and a certificate holds for one name.
    client = httpx.AsyncClient(verify=_certificates(), trust_env=False, timeout=timeout)
    async with asyncio.timeout(webhooks.TIMEOUT_SECONDS), client:
        for address in target.addresses:
            try:
                async with client.stream(
                    "POST",
                    url.copy_with(host=address),
                    content=body,
                    headers={**headers, "host": url.netloc.decode()},
                    extensions={"sni_hostname": url.raw_host.decode().removesuffix(".")},
                ) as reply:
                    return reply
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = error
    raise ConnectionError("No address of the webhook's host took the connection.") from failure


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _payload(engine: Engine, run_id: str, row: Row) -> dict[str, Any]:
    caller, request = Caller.from_json(row["caller"]), row["request"]
    run = run_read.read(engine.db, caller, run_id)
    assistant_id = request.get("assistant_id") or assistants.of_graph(run.graph_id).assistant_id
    error = run_output.failure(run)
    return {
        "run_id": run.run_id,
        "thread_id": run.thread_id,
        "assistant_id": assistant_id,
        "created_at": run.created_at.astimezone(UTC).isoformat(),
        "updated_at": run.updated_at.astimezone(UTC).isoformat(),
        "status": run.status,
        "metadata": {**request.get("metadata", {}), "graph_id": run.graph_id, "assistant_id": assistant_id},
        "kwargs": {
            name: request.get(name, {} if name in ("config", "context") else None) for name in _KWARGS
        },
        "multitask_strategy": request.get("multitask_strategy", "enqueue"),
        "run_started_at": row["started_at"] and row["started_at"].astimezone(UTC).isoformat(),
        "run_ended_at": run.updated_at.astimezone(UTC).isoformat(),
        "webhook_sent_at": datetime.now(UTC).isoformat(),
        "values": _values(engine, caller, run),
        **({"error": error} if error else {}),
    }


def _values(engine: Engine, caller: Caller, run: Run) -> Any:
    """As the run left them. None if it stored none, or if its graph is no longer served."""
    if run.checkpoint_id is None:
        return None
    try:
        return ThreadState(engine, run.thread, caller).read(CheckpointAddress(run.checkpoint_id))["values"]
    except NotFound:
        return None
