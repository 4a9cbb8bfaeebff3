"""Installs programs from a conda channel, with no conda on the machine."""

import sys
from collections.abc import Sequence
from pathlib import Path


async def install(
    packages: Sequence[str], prefix: Path, downloads: Path, channel: str = "conda-forge"
) -> None:
    import rattler

    client = rattler.Client.default_client(timeout=300)
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    size = sum(each.size or 0 for each in records)
    print(f"Downloading {len(records)} packages, {size / 1e6:.0f} MB...", file=sys.stderr, flush=True)
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", client=client, show_progress=sys.stderr.isatty()
    )
