"""The payment stand-in, as a bank that turns some of the project's orders down with 402."""

from tests.support.loopback import Response
from tests.support.payments import Payment, Payments


class PickyPayments(Payments):
    """What it turns down is in `refused`, and not in `requests`. The shipped agent is never turned down."""

    def __init__(self):
        super().__init__()
        self.refused = []

    def handle(self, request):
        body = request.json()
        if "run_id" in body and int(body["amount"]) % 9 == 0:
            self.refused.append(Payment(body, request.headers["Idempotency-Key"], None))
            return Response.json({"error": "Not enough money."}, 402)
        return super().handle(request)
