"""Both error rates of the screening of secrets: python -m tests.benchmarks.screening

With no arguments, it scores the held-out sentences by kind and by language. A secret counts as found only if none of
it is left. `--harmless` counts false alarms in other text: a gettext folder such as /usr/share/locale, conversations
in the format of tests.benchmarks.recall, or any text file, a line at a time.
"""

import argparse
import gettext
import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from tests.benchmarks.screening.sentences import Sentence, read
from threadkeep.memory.redaction import WITHHELD, redact

HELD_OUT = Path(__file__).with_name("held_out.txt")
LOCALES = "ar de es fr hi id it ja ko nl pl pt pt_BR ru tr vi zh_CN zh_TW".split()  # noqa: SIM905


def is_wrong(sentence: Sentence) -> bool:
    screened = redact(sentence.text, sentence.before)
    if sentence.secret is None:
        return screened != sentence.text
    start, _, end = sentence.text.partition(sentence.secret)
    kept = screened.split(WITHHELD)
    # A closing "!" may be the sentence's own.
    ending = sentence.secret[len(sentence.secret.rstrip("!?.")) :] + end
    return not (len(kept) > 1 and start.startswith(kept[0]) and ending.endswith(kept[-1]))


def harmless(path: Path):
    if path.is_dir():
        for locale in LOCALES:
            texts = set()
            for catalogue in path.glob(f"{locale}/LC_MESSAGES/*.mo"):
                # A few old catalogues have a header that is not in UTF-8, which gettext refuses.
                with catalogue.open("rb") as file, suppress(UnicodeDecodeError):
                    texts.update(text for key, text in gettext.GNUTranslations(file)._catalog.items() if key)
            yield from (
                Sentence(re.sub("_.*", "", locale), path.name, text, None, "") for text in sorted(texts)
            )
    elif path.suffix == ".jsonl":
        for line in path.read_text(encoding="utf-8").splitlines():
            texts = [turn["text"] for turn in json.loads(line)["turns"]]
            for before, text in zip(["", *texts], texts, strict=False):
                yield Sentence("any", path.name, text, None, before)
    else:
        lines = filter(str.strip, path.read_text(encoding="utf-8").splitlines())
        yield from (Sentence("any", path.name, line, None, "") for line in lines)


def share(counts: Counter, is_secret: bool) -> str:
    wrong, total = counts[is_secret, True], counts[is_secret, True] + counts[is_secret, False]
    return f"{wrong} of {total:,} ({wrong / total:.{1 if total < 1000 else 3}%})" if total else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "sentences", nargs="?", type=Path, default=HELD_OUT, help="see sentences.py for the format"
    )
    parser.add_argument("--harmless", nargs="+", type=Path, help="text that holds no secrets")
    parser.add_argument("--show", action="store_true", help="print each mistake, which spends a held-out set")
    options = parser.parse_args()
    sources = map(harmless, options.harmless) if options.harmless else [read(options.sentences)]
    tables = {"Kind": defaultdict(Counter), "Language": defaultdict(Counter)}
    for sentence in (each for source in sources for each in source):
        wrong = is_wrong(sentence)
        if wrong and options.show:
            print(f"{sentence.language} {sentence.kind}: {sentence.text!r}")
            print(f"    {redact(sentence.text, sentence.before)!r}")
        for table, row in ("Kind", sentence.kind), ("Language", sentence.language):
            tables[table][row][sentence.secret is not None, wrong] += 1
    for title, rows in tables.items():
        print(f"\n{title:<20}{'Secrets missed':<24}False alarms")
        for name, counts in [*rows.items(), ("all", sum(rows.values(), Counter()))]:
            print(f"{name:<20}{share(counts, True):<24}{share(counts, False)}")


if __name__ == "__main__":
    main()
