"""Installs conda-forge's Postgres and pgvector into a cache folder, once."""

import asyncio
import fcntl
import os
import shutil
import stat
import sys
from functools import partial
from pathlib import Path

from threadkeep.errors import ThreadkeepError
from threadkeep.local import conda

MAJOR_VERSION = 18
_download = partial(conda.install, (f"postgresql {MAJOR_VERSION}.*", "pgvector >=0.8"))


def default_cache() -> Path:
    # Root's Postgres runs as another user, who could not load programs from root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/threadkeep")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threadkeep"


def installed_postgres(cache: Path | None = None, *, channel: str = "conda-forge") -> Path:
    """The folder of Postgres's programs. Downloads them if the cache lacks them."""
    cache = (cache or default_cache()).absolute()
    prefix = cache / f"postgres-{MAJOR_VERSION}"
    # The programs have their own path built in, so they cannot be made elsewhere and renamed into place.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        if not cache.exists():
            cache.mkdir(parents=True, exist_ok=True)
            cache.chmod(0o755)
        with (cache / "install.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                _tell("Waiting for another process that is installing Postgres...")
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install(prefix, cache / "downloads", channel)
                complete.touch()
    except OSError as error:
        raise ThreadkeepError(
            f"Could not install Postgres into {cache}: {error}. "
            "Make that folder writable, or set DATABASE_URL to use a database of your own.",
            code="postgres_install_failed",
        ) from error
    return prefix / "bin"


def _install(prefix: Path, downloads: Path, channel: str) -> None:
    _tell(f"Installing Postgres {MAJOR_VERSION} and pgvector from {channel} into {prefix} (first run only)")
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        # With a loop factory, the thread's current event loop is left as it was.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(_download(prefix, downloads, channel))
    except Exception as error:  # rattler's errors share no base class.
        raise ThreadkeepError(
            f"Could not download Postgres from {channel}: {' '.join(str(error).split())}. Check the network "
            "(HTTPS_PROXY and SSL_CERT_FILE are honoured), or set DATABASE_URL to use your own database.",
            code="postgres_install_failed",
        ) from error
    shutil.rmtree(downloads, ignore_errors=True)
    _let_everyone_read(prefix)
    _tell("Postgres is installed.")


def _let_everyone_read(prefix: Path) -> None:
    """Undoes a strict umask on the files that we have just made."""
    for path in (prefix, *prefix.rglob("*")):
        if not path.is_symlink():
            mode = stat.S_IMODE(path.stat().st_mode)
            path.chmod(mode | (0o055 if mode & stat.S_IXUSR else 0o044))


def _tell(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
