"""Small packages, and an index that serves them on loopback.

wheel(folder, "pear", "1.0", "seed<2")          # imports as `pear`
sdist(folder, "plum", "1.0")                    # builds with nothing from an index
write(package("lib", "pear", folder="lib"))     # the files of a local package
with PrivateIndex(folder, "me:secret") as index: ...
"""

import base64
import io
import json
import re
import tarfile
import zipfile

from tests.support.loopback import LoopbackServer, Response

# A build backend that stands in its package, and needs nothing installed.
_BACKEND = """
import pathlib, tomllib, zipfile

def build_wheel(out, *args, **options):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    stem = f"{project['name']}-{project['version']}"
    needs = "".join(f"Requires-Dist: {each}\\n" for each in project["dependencies"])
    with zipfile.ZipFile(f"{out}/{stem}-py3-none-any.whl", "w") as wheel:
        wheel.write(f"src/{project['name']}/__init__.py", f"{project['name']}/__init__.py")
        about = f"Metadata-Version: 2.1\\nName: {project['name']}\\nVersion: {project['version']}\\n{needs}"
        wheel.writestr(f"{stem}.dist-info/METADATA", about)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"{stem}-py3-none-any.whl"
"""


def pyproject(name, *needs, version="1.0", more=""):
    about = f'name = "{name}"\nversion = "{version}"\nrequires-python = ">=3.11"\n'
    return f"[project]\n{about}dependencies = {json.dumps(needs)}\n{more}\n"


def package(name, *needs, folder=".", version="1.0", more="", code=""):
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {
        f"{folder}/pyproject.toml": pyproject(name, *needs, version=version, more=system + more),
        f"{folder}/backend.py": _BACKEND,
        f"{folder}/src/{name}/__init__.py": code,
    }


def wheel(folder, name, version, *needs, tag="py3-none-any", extras=()):
    module = name.replace("-", "_")
    about = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    about += [*(f"Requires-Dist: {each}" for each in needs), *(f"Provides-Extra: {each}" for each in extras)]
    with zipfile.ZipFile(folder / f"{module}-{version}-{tag}.whl", "w") as archive:
        archive.writestr(f"{module}.py", "")
        archive.writestr(f"{module}-{version}.dist-info/METADATA", "\n".join(about) + "\n")
        archive.writestr(f"{module}-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
        archive.writestr(f"{module}-{version}.dist-info/RECORD", "")


def sdist(folder, name, version):
    with tarfile.open(folder / f"{name}-{version}.tar.gz", "w:gz") as archive:
        for path, text in package(name, folder=f"{name}-{version}", version=version).items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))


class PrivateIndex(LoopbackServer):
    """Serves a folder's files at `/simple`, to those who sign in as `login`, which is `user:password`."""

    def __init__(self, folder, login=None):
        super().__init__()
        self._folder, self._login = folder, login
        self.address = f"http://{login + '@' if login else ''}127.0.0.1:{self.port}/simple"

    def handle(self, request):
        expected = self._login and f"Basic {base64.b64encode(self._login.encode()).decode()}"
        if expected and request.headers["Authorization"] != expected:
            return Response(401)
        if request.path.startswith("/files/"):
            return Response(body=(self._folder / request.path.removeprefix("/files/")).read_bytes())
        name = re.sub(r"[-.]", "_", request.path.strip("/").removeprefix("simple/"))
        links = [f'<a href="/files/{each.name}">{each.name}</a>' for each in self._folder.glob(f"{name}-*")]
        return Response(200 if links else 404, "".join(links).encode(), {"Content-Type": "text/html"})
