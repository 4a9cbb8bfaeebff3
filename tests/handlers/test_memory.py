from tests.support.conversations import add, findings, listed
from tests.support.model import hold


def test_an_allergy_from_one_thread_is_known_in_the_next_even_if_the_reader_is_killed(deploy, model, db):
    stack = deploy(forked=True, memory_idle_seconds=0)
    alice = stack.client("小张")
    alice.post("/chat/ask", json={"question": "我对花生过敏", "thread_id": "昨天"})
    reply = findings(add("对花生过敏", "我对花生过敏"), summary="用户说了自己的忌口。")
    model.script(held := hold(reply), reply)

    assert stack.schedule("memories") == {"threads_staged": 1}
    held.wait_until_reached()
    stack.worker.kill_all()
    db.rows("UPDATE threadkeep.jobs SET not_before = now()")
    assert stack.schedule("memories") == {"threads_staged": 0}
    stack.settle()

    turn = alice.post("/chat/ask", json={"question": "帮我点晚饭", "thread_id": "今天"}).json()
    [used] = turn["memories_used"]
    assert (used["content"], used["source"]["via"], used["source"]["thread_id"]) == (
        "对花生过敏",
        "schedule",
        "昨天",
    )
    assert "对花生过敏" in model.requests[-1].system
    assert len(listed(alice)) == 2
