"""SmolLM3 under conda-forge's Ollama, on loopback. Unlike its llama.cpp, that build uses the processor's AVX."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx

from tests.real_model.downloads import converted, installed
from tests.support.waiting import eventually
from threadkeep.local.postgres_install import default_cache
from threadkeep.local.postgres_tether import Tethered

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
NAME = "smollm3-3b"
PACKAGE = "ollama >=0.24 cpu*"
# The publisher's format for answering without reasoning first, which would take minutes on a processor.
MODELFILE = '''FROM {weights}
TEMPLATE """<|im_start|>system
## Metadata

Knowledge Cutoff Date: June 2025
Reasoning Mode: /no_think

## Custom Instructions

{{{{ .System }}}}

<|im_start|>user
{{{{ .Prompt }}}}<|im_end|>
<|im_start|>assistant
<think>

</think>
{{{{ .Response }}}}"""
PARAMETER num_ctx 4096
PARAMETER num_thread {threads}
PARAMETER repeat_penalty 1
'''


@contextmanager
def running_ollama(threads):
    """Yields the settings that reach it."""
    cache = default_cache() / "real-model"
    program = installed(PACKAGE, cache) / "ollama"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        origin = f"http://127.0.0.1:{probe.getsockname()[1]}"
    # Without OLLAMA_NO_CLOUD, the server asks ollama.com for a list of models as it starts.
    environment = {"PATH": os.defpath, "HOME": str(cache), "OLLAMA_HOST": origin, "OLLAMA_NO_CLOUD": "1"}
    (cache / "Modelfile").write_text(MODELFILE.format(weights=converted(REPOSITORY, cache), threads=threads))
    with (cache / "ollama.log").open("wb") as log:
        server = Tethered([str(program), "serve"], cwd=cache, log=log, env=environment)
        try:
            eventually(lambda: not server.running or _is_ready(origin), timeout=60, interval=0.5)
            if not server.running:
                sys.exit(f"Ollama did not start. Its log is {log.name}.")
            subprocess.run([program, "create", NAME], cwd=cache, env=environment, stderr=log, check=True)
            yield {"OPENAI_BASE_URL": f"{origin}/v1", "OPENAI_API_KEY": "none", "THREADKEEP_MODEL": NAME}
        finally:
            server.stop()


def _is_ready(origin):
    with suppress(httpx.TransportError):
        return httpx.get(origin, trust_env=False).is_success
    return False
