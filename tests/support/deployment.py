"""The whole stack in real processes: functions, gateway and queue. The `deploy` fixture makes one.

    def test_an_approved_transfer_is_paid_once(deploy, payments):
        stack = deploy(lease_seconds=2)                # a setting, by its name in `Settings`; None unsets it
        alice = stack.client("alice", email="alice@example.com")    # a support.app.Client; None for no token
        turn = alice.post("/chat/ask", json={"question": "Transfer 300 to 张三"}).json()
        stack.retire_all()                             # the next step runs in a new process
        alice.post(f"/approvals/{turn['approvals'][0]['id']}", json={"decision": "approve"})
        assert payments.paid == [("张三", "300")]

It uses the test's `database_url`, `model`, `payments` and `aws` fixtures. Nothing starts until it is invoked.

    stack.api, stack.links, stack.worker, stack.scheduler, stack.migrator    # each a `Function`
    stack.gateway, stack.url, stack.pump
    stack.schedule("sweep"), stack.migrate()           # invoke those functions and return the result
    stack.settle()                                     # until no invocation runs and no message is due
    stack.reconfigure(config=path)                     # a new deploy: changes settings and retires all
    stack.sandbox_at(hold)                             # waits for a `wire` hold, and gives the sandbox that met it
    stack.logs                                         # also printed when a test fails

Besides settings, `deploy` takes:

    database_url=wire.url                              # a setting like any other
    timeouts={"api": 10, "worker": 5}                  # seconds; the defaults are TIMEOUTS
    gateway_timeout=3
    lanes=True                                         # three queues, each with its pump in `stack.pumps`
    env={"PYTHONPATH": ...}                            # other variables
    handlers={"api": "baseline.handler"}
    max_sandboxes=2, extensions=False, python=..., task_root=...    # for every `Function`
    forked=True                                        # sandboxes start in a fraction of the time: see `nursery`

Outside pytest, give `Deployment` the four parts yourself and use it in a `with`.
"""

import json
from contextlib import ExitStack

from tests.support.app import client_for
from tests.support.environment import NOWHERE
from tests.support.function import Function
from tests.support.gateway import Gateway
from tests.support.pump import Pump
from tests.support.tokens import JWT_SECRET
from threadkeep.settings import PREFIX, Settings

TIMEOUTS = {"api": 120, "links": 30, "worker": 900, "schedule": 300, "migrate": 300}
_LANES = {"runs": "queue_url", "notices": "notice_queue_url", "background": "background_queue_url"}
_FUNCTION_OPTIONS = ("max_sandboxes", "extensions", "forked", "grace", "python", "task_root")


def settings_env(**settings):
    """The environment variables for these settings."""
    env = {}
    for name, value in settings.items():
        assert name in Settings.model_fields, f"There is no setting called {name}"
        variable = Settings.model_fields[name].validation_alias or PREFIX + name.upper()
        if isinstance(value, bool | list | dict):
            value = json.dumps(value)
        env[variable] = None if value is None else str(value)
    return env


class Deployment:
    def __init__(
        self, database_url, model, payments, aws, /, *,
        timeouts=None, gateway_timeout=30, env=None, handlers=None, lanes=False, **settings,
    ):  # fmt: skip
        self.model, self.payments, self.aws = model, payments, aws
        options = {name: settings.pop(name) for name in _FUNCTION_OPTIONS if name in settings}
        overrides = settings_env(**settings) | (env or {})
        self._stack = ExitStack()
        self.functions = {
            name: self._stack.enter_context(
                Function(
                    (handlers or {}).get(name, f"threadkeep.handlers.{name}.handler"),
                    timeout=seconds,
                    **options,
                )
            )
            for name, seconds in (TIMEOUTS | (timeouts or {})).items()
        }
        self.api, self.links, self.worker, self.scheduler, self.migrator = self.functions.values()
        self.gateway = self._stack.enter_context(Gateway(self.api, self.links, timeout=gateway_timeout))
        self.url = self.gateway.url
        queues = {name: aws.lane(name) for name in (_LANES if lanes else ["runs"])}
        usual = settings_env(
            **{_LANES[name]: queue.queue_url for name, queue in queues.items()},
            database_url=database_url,
            jwt_secret=JWT_SECRET,
            public_url=self.url,
            geocoding_url=NOWHERE,
            forecast_url=NOWHERE,
        )
        self.env = {}
        self._set_env(model.env | payments.env | aws.env | usual | overrides)
        self.pumps = {
            name: self._stack.enter_context(Pump(queue, self.worker)) for name, queue in queues.items()
        }
        self.pump = self.pumps["runs"]

    @property
    def logs(self):
        return "".join(f"--- {name}\n{logs}" for name, each in self.functions.items() if (logs := each.logs))

    def client(self, user="alice", **claims):
        return self._stack.enter_context(client_for(self.url, user, **claims))

    def schedule(self, task):
        return self.scheduler.invoke({"task": task})

    def migrate(self):
        return self.migrator.invoke({})

    def sandbox_at(self, hold):
        """None if it has died since."""
        hold.wait_until_reached()
        living = (sandbox for function in self.functions.values() for sandbox in function.sandboxes)
        return next((sandbox for sandbox in living if sandbox.id == hold.application), None)

    def settle(self):
        while True:
            for function in self.functions.values():
                function.wait_until_idle()
            before = self._deliveries()
            for pump in self.pumps.values():
                pump.drain()
            # Work in one lane may have sent a message to a lane that was drained before it.
            still = len(self.pumps) == 1 or before == self._deliveries()
            if still and not any(function.busy for function in self.functions.values()):
                return

    def retire_all(self):
        for function in self.functions.values():
            function.retire_all()

    def reconfigure(self, **settings):
        self._set_env(settings_env(**settings))
        self.retire_all()

    def close(self):
        self._stack.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _deliveries(self):
        return sum(len(pump.delivered) for pump in self.pumps.values())

    def _set_env(self, changes):
        self.env = {name: value for name, value in (self.env | changes).items() if value is not None}
        for function in self.functions.values():
            function.env.update(changes)
