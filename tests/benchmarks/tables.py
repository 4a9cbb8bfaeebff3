"""The benchmark's Markdown tables. Each says which graph its figures are for."""

# A title, and the heading of each contender that is compared with the baseline.
_TABLES = {
    "The plain graph": {"aegra": "Aegra, plain graph", "plain": "Threadkeep, plain graph"},
    "The shipped agent": {"shipped": "Threadkeep, shipped agent"},
}


def table(title, headings, rows):
    """A row is a measure and its cells."""
    lines = [f"| Measure | {' | '.join(headings)} |", "|---|" + "--:|" * len(headings)]
    return "\n".join([f"\n### {title}\n", *lines, *(f"| {' | '.join(row)} |" for row in rows)])


def figure(value, unit="", digits=1):
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.{digits}f}{'' if unit == 'x' else ' '}{unit}".strip()


def ratio(value, baseline):
    return f"{value / baseline:.2f}x" if isinstance(value, int | float) and baseline else ""


class Tables:
    """Collects the figures of every part, so that one graph's are printed together."""

    def __init__(self):
        self._rows = []
        self._others = []

    def add(self, measure, values, unit="", digits=1):
        """`values` has a figure for each contender that the measure applies to."""
        self._rows.append((measure, values, unit, digits))
        if "uncompacted" in values:
            values = {"baseline": values.get("baseline"), "plain": values["uncompacted"]}
            self._rows.append((f"{measure}, with `COMPACT_STATE` off", values, unit, digits))

    def add_table(self, title, headings, rows):
        self._others.append((title, headings, rows))

    def __str__(self):
        compared = [self._compared(title, columns) for title, columns in _TABLES.items()]
        return "\n".join(filter(None, [*compared, *(table(*other) for other in self._others)]))

    def _compared(self, title, columns):
        measured = [row for row in self._rows if row[1].keys() & columns.keys()]
        names = [name for name in columns if any(name in row[1] for row in measured)]
        rows = []
        for measure, values, unit, digits in measured:
            baseline = values.get("baseline")
            rows.append(row := [measure, figure(baseline, unit, digits)])
            for value in map(values.get, names):
                row += figure(value, unit, digits), "" if unit == "x" else ratio(value, baseline)
        headings = ["Baseline, plain graph", *(each for name in names for each in (columns[name], "Ratio"))]
        return table(title, headings, rows) if rows else ""
