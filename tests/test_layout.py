"""What import-linter cannot see: that each idea keeps to its home, and that the architecture page is true."""

import inspect
import re
from pathlib import Path

import pytest

from threadkeep.runs import lifecycle

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "functions" / "threadkeep"
PAGE = (ROOT / "docs" / "architecture.md").read_text()


@pytest.mark.parametrize(
    ("pattern", "homes"),
    [
        (
            r"INSERT INTO threadkeep\.runs|UPDATE threadkeep\.runs\s+SET(?:(?!WHERE)[^\"])*\bstatus =",
            {"runs/lifecycle.py"},
        ),
        (r"threads\.lock\(", {"runs/transaction.py", "service/threads/thread_convert.py"}),
        (r"lifecycle\.accept\(", {"service/submit.py"}),
        (r"\.start_next\(|engine\.start\(", {"service/follow.py", "worker/dispatch.py"}),
        (r"INSERT INTO threadkeep\.jobs", {"jobs/queue.py"}),
        (r'\{"(job|thread)": ', {"jobs/kinds.py", "jobs/wakeups.py"}),
        (r"\bOPERATORS = |\.approver (in|[!=]=) ", {"approvals/approvers.py"}),
        (r'"langgraph\.json"', {"graphs/config_file.py"}),
    ],
)
def test_an_idea_stays_in_its_home(pattern, homes):
    files = (each for each in SOURCE.rglob("*.py") if re.search(pattern, each.read_text()))
    assert {each.relative_to(SOURCE).as_posix() for each in files} == homes


def test_the_arrows_of_the_run_diagram_are_the_functions_of_the_lifecycle():
    arrows = re.findall(r"(?m)^ +\S+ --> \w+: (.+)", PAGE.partition("stateDiagram")[2])
    functions = {
        name
        for name, each in vars(lifecycle).items()
        if inspect.isfunction(each) and each.__module__ == lifecycle.__name__
    }
    drawn = {name for each in arrows for name in each.split(", ")}
    assert drawn == functions - {"unless_cancelled"}


def test_every_file_that_the_architecture_page_names_exists():
    named = re.findall(r"`([\w/]+\.py|[\w/]+/)`", PAGE)
    assert len(named) > 30
    assert [each for each in named if not ((SOURCE / each).exists() or (ROOT / each).exists())] == []


def test_each_package_has_a_folder_of_tests_and_a_row_on_the_architecture_page():
    packages = {each.parent.name for each in SOURCE.glob("*/__init__.py")}
    tested = {each.relative_to(ROOT / "tests").parts[0] for each in ROOT.glob("tests/*/**/test_*.py")}
    assert tested - {"stored"} == packages
    assert [each for each in packages if f"| `{each}/` |" not in PAGE] == []
