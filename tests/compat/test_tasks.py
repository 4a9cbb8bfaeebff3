from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task

from threadkeep.compat import tasks


def test_the_id_of_a_tasks_call_follows_from_its_name_and_its_path():
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "t"}}

    @task(name="inner")
    def first():
        return 1

    @task
    def outer():
        return first().result() + first().result()

    @entrypoint(checkpointer=saver)
    def flow(given):
        return outer().result()

    flow.invoke(1, config)
    _, saved = saver.list(config)
    writes = saver.writes["t", "", saved.checkpoint["id"]].values()
    paths = {task_id: path for task_id, _, _, path in writes}

    def unmatched(*names):
        return len([*tasks.unmatched_calls(saved, paths, ["flow"], names)])

    assert [tasks.task_name(each) for each in (first, outer, flow)] == ["inner", "outer", None]
    assert (unmatched("inner", "outer"), unmatched("first", "outer"), unmatched("inner")) == (0, 2, 1)
    assert all(f"{tasks.BEFORE_NODE}flow" in path for path in paths.values())
