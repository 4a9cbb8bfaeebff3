"""Runs the main job on a real model, with the real handlers in Lambda runtime processes.

With OPENAI_BASE_URL set it uses that server, and OPENAI_API_KEY, THREADKEEP_MODEL and the other model settings.
Otherwise it starts a small open model under llama.cpp. Payments, mail and the weather are stand-ins on loopback.
"""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack
from types import SimpleNamespace

from tests.real_model.llama import running_llama
from tests.real_model.scenario import SETTINGS, Broken, Scenario
from tests.support.aws import Aws, running_moto
from tests.support.deployment import Deployment
from tests.support.environment import confine_to_loopback
from tests.support.payments import Payments
from tests.support.weather import OpenMeteo
from threadkeep.local.postgres import running_postgres

MODEL_SETTINGS = ("OPENAI_", "THREADKEEP_MODEL", "THREADKEEP_MEMORY_MODEL")
NETWORK_SETTINGS = ("HTTPS_PROXY", "https_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR")


def main():
    parser = argparse.ArgumentParser(prog="make real-model", description=__doc__)
    half = max(1, (os.cpu_count() or 1) // 2)
    parser.add_argument("--threads", type=int, default=half, help="for llama.cpp; default: half the cores")
    parser.add_argument("--strict", action="store_true", help="also fail if the model does not reach a stage")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(MODEL_SETTINGS + NETWORK_SETTINGS)
    }
    confine_to_loopback()
    with ExitStack() as stack:
        if not env.get("OPENAI_BASE_URL"):
            env = stack.enter_context(running_llama(arguments.threads))
            env["THREADKEEP_MODEL_TIMEOUT_SECONDS"] = "600"
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="threadkeep-real-model-"))
        deployment = Deployment(
            stack.enter_context(running_postgres(folder, durable=False)).url,
            SimpleNamespace(env=env),
            stack.enter_context(Payments()),
            Aws(stack.enter_context(running_moto())),
            env=stack.enter_context(OpenMeteo()).environment,
            **SETTINGS,
        )
        stack.enter_context(deployment).migrate()
        print(f"Model: {env.get('THREADKEEP_MODEL', 'the default')}\n")
        try:
            missed = Scenario(deployment).run()
        except Broken as error:
            print(deployment.logs[-4000:], file=sys.stderr)
            sys.exit(f"\nFAILED: {error}")
    print("\nThe thread was never broken, and nothing was paid unapproved.")
    print(f"The model did not reach: {', '.join(missed)}." if missed else "The model reached every stage.")
    sys.exit(bool(missed and arguments.strict))


if __name__ == "__main__":
    main()
