"""Runs `threadkeep score-memory` on SmolLM3. Any other arguments go to that command."""

import argparse
import os
import subprocess
import sys

from tests.real_model.ollama import running_ollama
from tests.support.environment import confine_to_loopback

SETTINGS = {
    "THREADKEEP_MODEL_TIMEOUT_SECONDS": "600",
    "THREADKEEP_MEMORY_MODEL": "",
    # A reply that runs on would take minutes.
    "THREADKEEP_MEMORY_MODEL_OPTIONS": '{"temperature": 0, "max_tokens": 600}',
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=max(1, (os.cpu_count() or 1) // 2))
    arguments, others = parser.parse_known_args()
    with running_ollama(arguments.threads) as env:
        confine_to_loopback()
        command = [sys.executable, "-m", "threadkeep", "score-memory", *others]
        sys.exit(subprocess.run(command, env=os.environ | env | SETTINGS).returncode)


if __name__ == "__main__":
    main()
