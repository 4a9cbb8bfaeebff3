"""Our errors as A2A's."""

from threadkeep.http.agents.json_rpc import Refusal, RpcError

# A2A's name for an error, and its number.
_OWN = {
    "task_not_found": -32001,
    "task_not_cancelable": -32002,
    "push_notification_not_supported": -32003,
    "unsupported_operation": -32004,
    "content_type_not_supported": -32005,
    "version_not_supported": -32009,
}
_SAME_AS = {"run_not_found": "task_not_found", "waiting_for_person": "unsupported_operation"}


def as_rpc(error: Exception) -> RpcError:
    if isinstance(error, RpcError):
        return error
    refusal = Refusal.of(error)
    name = _SAME_AS.get(refusal.code, refusal.code)
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": name.upper(),
        "domain": "a2a-protocol.org" if name in _OWN else "threadkeep",
        "metadata": {"code": refusal.code},
    }
    return RpcError(_OWN[name], refusal.detail, [info]) if name in _OWN else refusal.as_rpc([info])
