"""A small open model under conda-forge's llama.cpp, on loopback. The first use downloads both."""

import os
import secrets
import socket
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.real_model.downloads import converted, installed
from tests.support.waiting import eventually
from threadkeep.local.postgres_install import default_cache
from threadkeep.local.postgres_tether import Tethered

# The only size of SmolLM2 that was trained to call tools.
REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NAME = REPOSITORY.rpartition("/")[2]
PACKAGE = "llama.cpp >=9222 cpu*" if sys.platform == "linux" else "llama.cpp >=9222"


@contextmanager
def running_llama(threads):
    """Yields the settings that reach it."""
    cache = default_cache() / "real-model"
    programs = installed(PACKAGE, cache)
    weights = converted(REPOSITORY, cache)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Its API is open to any web page, unless it has a key.
    key, origin = secrets.token_hex(16), f"http://127.0.0.1:{port}"
    command = [
        *(programs / "llama-server", "--model", weights, "--alias", NAME),
        *("--host", "127.0.0.1", "--port", port, "--offline", "--no-ui", "--no-slots"),
        *("--chat-template-file", Path(__file__).with_name("chat_template.jinja")),
        *("--threads", threads, "--poll", 0, "--parallel", 1, "--ctx-size", 8192, "--cache-ram", 2048),
        *("--n-predict", 400, "--temp", 0.2),
    ]
    with (cache / "llama-server.log").open("wb") as log:
        environment = {"PATH": os.defpath, "LLAMA_API_KEY": key, "OMP_WAIT_POLICY": "passive"}
        server = Tethered([str(each) for each in command], cwd=cache, log=log, env=environment)
        try:
            eventually(lambda: not server.running or _is_ready(origin), timeout=300, interval=0.5)
            if not server.running:
                sys.exit(f"llama-server did not start. Its log is {log.name}.")
            yield {"OPENAI_BASE_URL": f"{origin}/v1", "OPENAI_API_KEY": key, "THREADKEEP_MODEL": NAME}
        finally:
            server.stop()


def _is_ready(origin):
    with suppress(httpx.TransportError):
        return httpx.get(f"{origin}/health", trust_env=False).is_success
    return False
