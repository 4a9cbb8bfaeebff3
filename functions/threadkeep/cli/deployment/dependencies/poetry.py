"""Reads a Poetry project, whose `pyproject.toml` uv understands only by building it."""

from pathlib import Path
from typing import Any

from threadkeep.errors import Misconfigured
from threadkeep.graphs.uv_source import pyproject


def requirements(folder: Path) -> list[str] | None:
    """Those of the main group, in the standard form. None if they do not stand in Poetry's own table."""
    if "dependencies" not in _table(folder) or "dependencies" in pyproject(folder).get("project", {}):
        return None
    from poetry.core.factory import Factory

    try:
        needed = Factory().create_poetry(folder, with_groups=False).package.requires
    except (RuntimeError, ValueError) as error:
        raise Misconfigured(f"Poetry cannot read {folder / 'pyproject.toml'}: {error}") from None
    return [each.to_pep_508(with_extras=False) for each in needed if not each.is_optional()]


def builds_nothing(folder: Path) -> bool:
    """`poetry init` names Poetry as the build system even where no module has the project's name."""
    described, table = pyproject(folder), _table(folder)
    if "poetry" not in described.get("build-system", {}).get("build-backend", ""):
        return False
    name = described.get("project", {}).get("name") or table.get("name", "")
    module = name.lower().replace("-", "_").replace(".", "_")
    places = (root / each for root in (folder, folder / "src") for each in (module, f"{module}.py"))
    return not (table.get("package-mode", True) and ("packages" in table or any(map(Path.exists, places))))


def index_urls(folder: Path) -> list[str]:
    return [each["url"] for each in _table(folder).get("source", []) if "url" in each]


def _table(folder: Path) -> dict[str, Any]:
    return dict(pyproject(folder).get("tool", {}).get("poetry", {}))
