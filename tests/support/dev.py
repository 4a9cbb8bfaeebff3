"""`threadkeep dev` and the other commands, as real processes.

    with Dev(folder, DATABASE_URL=database_url) as dev:      # runs in `folder`, on a free port
        dev.http.ask("Transfer 300 to 张三")                 # an `app.Client` with the printed token
        dev.command("chat", keys="Hello\\n").stdout

The weather tools get a stand-in, `dev.weather`. With no OPENAI_BASE_URL the demo model answers.
"""

import os
import re
import signal
import subprocess
import sys
import threading

from tests.support.app import Client
from tests.support.weather import OpenMeteo

COMMAND = [sys.executable, "-m", "threadkeep"]


def command(folder, *arguments, keys="", **environment):
    return subprocess.run(
        [*COMMAND, *arguments],
        cwd=folder,
        env=os.environ | environment,
        input=keys,
        capture_output=True,
        text=True,
        timeout=120,
    )


class Dev:
    def __init__(self, folder, port=0, options=(), **environment):
        self.folder, self.output, self.weather = folder, "", OpenMeteo()
        self.http = Client(timeout=90, trust_env=False, verify=False)
        self._printed = threading.Condition()
        self._ended = False
        self.process = subprocess.Popen(
            [*COMMAND, "dev", "--port", str(port), *options],
            cwd=folder,
            env=os.environ | self.weather.environment | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        try:
            self.wait_for("Ctrl-C stops")
        except BaseException:
            self.__exit__()
            raise
        self.url, self.port = re.search(r"serving at (\S+:(\d+))", self.output).groups()
        self.http.base_url = self.url
        if "--no-auth" not in self.process.args:
            self.token = re.search(r"Bearer (\S+)\"", self.output)[1]
            self.http.headers["Authorization"] = f"Bearer {self.token}"
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self.http.close()
        self.weather.close()

    def wait_for(self, text):
        with self._printed:
            self._printed.wait_for(lambda: text in self.output or self._ended, 150)
        assert text in self.output, self.output

    def stop(self, how=signal.SIGINT):
        """The exit status."""
        self.process.send_signal(how)
        return self.wait()

    def wait(self):
        self._reader.join(90)
        return self.process.wait(90)

    def command(self, *arguments, **more):
        return command(self.folder, *arguments, **more)

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                with self._printed:
                    self.output += line
                    self._printed.notify_all()
        with self._printed:
            self._ended = True
            self._printed.notify_all()
