"""Counts the honest sentences that the checks drop, and the invented ones that they keep."""

import argparse
from collections import Counter
from pathlib import Path

import yaml

from threadkeep.memory.dialogue import Line
from threadkeep.memory.extraction import Change
from threadkeep.memory.grounding import grounded_summary, is_supported


def verdicts(file):
    """Yields a kind of sentence, whether it is honest, whether it was kept, and the sentence."""
    talks = yaml.safe_load(file.read_text())
    for talk in talks:
        lines = [Line(role, text) for each in talk["messages"] for role, text in each.items()]
        others = [each for other in talks if other is not talk for each in other["honest"]]
        for kind, honest, sentences in (
            ("summary, honest", True, talk["honest"]),
            ("summary, invented", False, talk["invented"]),
            ("summary, same words but false", False, talk.get("twisted", [])),
            ("summary, of another conversation", False, others),
        ):
            yield from (
                (kind, honest, bool(grounded_summary(each, lines, "", [])), each) for each in sentences
            )
        for kind, honest, key in (("fact, honest", True, "facts"), ("fact, invented", False, "false_facts")):
            for fact in talk.get(key, []):
                kept = any(
                    is_supported(Change(action="add", content=fact, quote=line.text), line, lines, None)
                    for line in lines
                    if line.role == "user"
                )
                yield kind, honest, kept, fact


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors", action="store_true", help="also list each error")
    arguments = parser.parse_args()
    for file in sorted(Path(__file__).parent.glob("*.yaml")):
        found = list(verdicts(file))
        errors = [(kind, sentence) for kind, honest, kept, sentence in found if honest != kept]
        wrong = Counter(kind for kind, _ in errors)
        print(file.stem)
        for kind, count in sorted(Counter(each[0] for each in found).items()):
            print(f"  {kind:34} {wrong[kind]:4} wrong of {count}")
        for kind, sentence in sorted(errors) if arguments.errors else ():
            print(f"    {kind}: {sentence}")


if __name__ == "__main__":
    main()
