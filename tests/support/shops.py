"""Graphs that pause in each of the ways that a mail can tell of."""

from langgraph.types import interrupt

from tests.support.graphs import chain, says
from threadkeep import gate, once

ASK = "Transfer 300 to 张三"
APPROVE = {"decision": "approve"}


def paying(approver=None, args=None, name="pay", **options):
    def pay(state):
        if decision := gate(name, args or {"amount": 500}, approver, **options):
            once(name, lambda: "paid", key=decision.approval_id)
        return says(f"Between us: {decision.type} {decision.args}")

    return {"shop": chain(pay)}


def asking(question, schema=None):
    def ask(state):
        answer = interrupt(question, response_schema=schema) if schema else interrupt(question)
        return says(f"Got {answer!r}")

    return {"shop": chain(ask)}


def pausing():
    def draft(state):
        return says("Drafted")

    def publish(state):
        return says("Published")

    return {"shop": chain(draft, publish, interrupt_before=["publish"])}
