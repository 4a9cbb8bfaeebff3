"""Reads the CSV file of `--map`, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from threadkeep.env_file import decode
from threadkeep.errors import Misconfigured

Fields = dict[str, str]

# A column's heading, and the field of a rule's answer that it gives.
_ANSWERS = {
    **{name: name for name in ("user", "tenant", "email", "groups", "graph")},
    **{f"{name}_id": name for name in ("user", "tenant", "graph")},
    "new_thread_id": "thread_id",
}
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


@dataclass
class CsvMap:
    threads: dict[str, Fields] = field(default_factory=dict)
    namespaces: dict[str, Fields] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "CsvMap":
        lines = io.StringIO(decode(path.read_bytes()), newline="")
        # Excel may name the separator in a line of its own.
        first = next((line for line in lines if line.strip(" \t\r\n,;") and not line.startswith("sep=")), "")
        separator = max(",;\t", key=first.count)
        lines.seek(0)
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        found, headings = cls(), None
        try:
            for row in rows:
                cells = [_normal(cell) for cell in row]
                if not any(cells) or (headings is None and cells[0].startswith("sep=")):
                    continue
                if headings is None:
                    headings = _headings(cells)
                else:
                    found.add(headings, cells)
        except (csv.Error, ValueError) as error:
            raise Misconfigured(f"{path}, line {rows.line_num}: {error}") from None
        if not (found.threads or found.namespaces):
            raise Misconfigured(f"{path} has no rows.")
        return found

    def for_thread(self, thread_id: str) -> Fields:
        return self.threads.get(_normal(thread_id), {})

    def for_namespace(self, namespace: tuple[str, ...]) -> Fields:
        """A row covers all that is below its namespace. The longest one wins."""
        starts = (_normal(".".join(namespace[:length])) for length in range(len(namespace), 0, -1))
        return next((self.namespaces[each] for each in starts if each in self.namespaces), {})

    def add(self, headings: list[str], cells: list[str]) -> None:
        if any(cells[len(headings) :]):
            raise ValueError("it has more cells than there are headings.")
        known = (*_ANSWERS, "thread_id", "namespace")
        row = {name: cell for name, cell in zip(headings, cells, strict=False) if cell and name in known}
        for cell in row.values():
            if "\ufffd" in cell:
                raise ValueError('it has unreadable characters. Save the file as "CSV UTF-8".')
            if _ROUNDED.fullmatch(cell):
                raise ValueError(f"a spreadsheet has rounded an id to {cell}. Format the column as text.")
        if not row.keys() & {"thread_id", "namespace"}:
            raise ValueError("it names neither a thread nor a namespace.")
        answer = {_ANSWERS[name]: cell for name, cell in row.items() if name in _ANSWERS}
        for column, table in (("thread_id", self.threads), ("namespace", self.namespaces)):
            if column in row and table.setdefault(row[column], answer) != answer:
                raise ValueError(f"an earlier line says something else of {row[column]!r}.")


def _headings(cells: list[str]) -> list[str]:
    names = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
    if not ({"thread_id", "namespace"} & set(names) and _ANSWERS.keys() & set(names)):
        raise ValueError("the first row must name the columns: thread_id or namespace, and user.")
    meanings = [_ANSWERS[name] for name in names if name in _ANSWERS]
    if len(set(meanings)) < len(meanings) or max(names.count("thread_id"), names.count("namespace")) > 1:
        raise ValueError("two columns mean the same.")
    return names


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
