"""Ask, pause, approve and history, with every step in a process of its own."""

import pytest


@pytest.mark.timeout(600)
def test_a_conversation_and_its_approvals_outlive_every_process(deploy, empty_database_url, model, payments):
    stack = deploy(database_url=empty_database_url)

    def anew(user="alice"):
        stack.api.retire_all()
        return stack.client(user)

    early = anew().post("/chat/ask", json={"question": "hi"})
    assert (early.status_code, early.json()["code"]) == (503, "migration_required")
    assert stack.migrate()["applied"] and stack.migrate() == {"applied": []}

    stack.client().ask("我叫张三", "user-1")
    for user, thread_id, remembers in [
        ("alice", "user-1", True),
        ("alice", "user-2", False),
        ("bob", "user-1", False),
    ]:
        anew(user).ask("我刚才说我叫什么", thread_id)
        assert ("我叫张三" in model.requests[-1].text) is remembers

    turn = anew().ask("Transfer 300 to 张三", "pay")
    assert (turn["status"], payments.requests) == ("interrupted", [])
    [card] = anew().get("/approvals?status=pending").json()["approvals"]
    assert card["action"] == {"name": "transfer", "args": {"to": "张三", "amount": 300}}
    assert anew().decide(card, "approve")["status"] == "success"
    assert payments.paid == [("张三", "300")]

    turn = stack.client().ask("Transfer 5 to 李四", "pay")
    assert "rejected" in anew().decide(turn, "reject")["answer"]
    turn = stack.client().ask("Transfer 7 to 李四", "pay")
    invalid = anew().post(
        f"/approvals/{turn['approvals'][0]['id']}", json={"decision": "edit", "args": {"amount": -1}}
    )
    assert (invalid.status_code, invalid.json()["code"]) == (422, "invalid_decision")
    assert stack.client().decide(turn, "edit", args={"to": "李四", "amount": 6})["status"] == "success"
    assert payments.paid == [("张三", "300"), ("李四", "6")]

    history = anew().history("pay", limit=5)
    assert [each["role"] for each in history] == ["user", "assistant", "tool", "assistant"] * 3
    assert [each["tool_calls"][0]["args"]["amount"] for each in history[1::4]] == [300, 5, 7]
    assert "张三" not in stack.logs and "\\u5f20" not in stack.logs
