"""SES's SendEmail, with a time to answer and a sending rate. Give a function `ses.env`.

ses.accepted      # for each address, when its first mail arrived, by time.time()
ses.refused       # the address of each mail that was over the rate
"""

import threading
import time
import uuid
from collections import deque

from tests.support.loopback import LoopbackServer, Response


class LightSes(LoopbackServer):
    def __init__(self, *, seconds, per_second):
        super().__init__()
        self.env = {"AWS_ENDPOINT_URL_SESV2": self.url}
        self.accepted, self.refused = {}, []
        self._seconds = seconds
        self._latest = deque([0.0] * per_second, maxlen=per_second)
        self._lock = threading.Lock()

    def handle(self, request):
        assert request.path == "/v2/email/outbound-emails"
        [address] = request.json()["Destination"]["ToAddresses"]
        with self._lock:
            now = time.time()
            if within_rate := now - self._latest[0] >= 1:
                self._latest.append(now)
                self.accepted.setdefault(address, now)
            else:
                self.refused.append(address)
        time.sleep(self._seconds)
        if within_rate:
            return Response.json({"MessageId": str(uuid.uuid4())})
        error = {"x-amzn-ErrorType": "TooManyRequestsException"}
        return Response.json({"message": "Maximum sending rate exceeded."}, 429, error)
