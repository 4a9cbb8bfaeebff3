"""A model's server and its weights, which are fetched into a cache on first use."""

import asyncio
import shutil

from threadkeep.local import conda


def installed(package, cache):
    """The folder of a conda-forge package's programs."""
    prefix = cache / package.split()[0]
    if not (prefix / ".complete").exists():
        print(f"Installing {prefix.name} from conda-forge into {prefix} (first run only)")
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(conda.install([package], prefix, cache / "downloads"))
        shutil.rmtree(cache / "downloads")
        (prefix / ".complete").touch()
    return prefix / "bin"


def converted(repository, cache):
    name = repository.rpartition("/")[2]
    weights, draft = cache / f"{name}.gguf", cache / f"{name}.part"
    if not weights.exists():
        from tests.real_model.weights import convert

        print(f"Downloading {repository}, several gigabytes, and converting it (first run only)")
        convert(repository, draft)
        draft.rename(weights)
    return weights
