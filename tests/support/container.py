"""Stands in for Docker: lays out the files that a Dockerfile copies from its context, and says how they start.

    image = lay_out(context, "handlers", folder)       # `folder` stands for /
    image.entrypoint, image.workdir, image.env

It has no base image, and it skips RUN and whatever is copied from another image, which it lists in `image.borrowed`.
"""

import json
import os
import re
import shutil
from types import SimpleNamespace


def lay_out(context, target, root):
    stages = {}
    for line in (context / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        match line.split():
            case ["FROM", base, "AS", name]:
                stage = stages[name] = list(stages.get(base, []))
            case [word, *rest] if not word.startswith("#"):
                stage.append([word, *rest])
    image = SimpleNamespace(entrypoint=None, workdir=root, env={}, borrowed=[])
    for instruction in stages[target]:
        match instruction:
            case ["COPY", option, _, to] if option.startswith("--from="):
                image.borrowed.append(to)
            case ["COPY", source, to] if (context / source).is_dir():
                shutil.copytree(context / source, root / to[1:], dirs_exist_ok=True, copy_function=os.link)
            case ["COPY", source, to]:
                (root / to[1:]).parent.mkdir(parents=True, exist_ok=True)
                os.link(context / source, root / to[1:])
            case ["ENV", assignment]:
                name, _, value = re.sub(r"\$\{.*\}", "", assignment).partition("=")
                image.env[name] = str(root / value[1:]) if value.startswith("/") else value
            case ["WORKDIR", folder]:
                image.workdir = root / folder[1:]
            case ["ENTRYPOINT", *words]:
                image.entrypoint = json.loads(" ".join(words))
    return image
