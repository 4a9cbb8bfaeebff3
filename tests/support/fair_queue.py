"""The order in which an SQS fair queue delivers, after the guide's page "How Amazon SQS fair queues work".

A message group turns noisy when it has over a tenth of the messages in flight and at least 30 of them, or over a tenth
of the recent processing time. It is quiet again once its backlog is gone. AWS calls these thresholds approximate, and
says neither how long "recent" is nor how soon it notices. Here that is a minute, and at once.
"""

from collections import Counter, deque

_SHARE, _LEAST_IN_FLIGHT, _RECENT_SECONDS = 0.1, 30, 60


def _group(message):
    """A message with no group is a group of its own."""
    return message["group"] or message["MessageId"]


class Fairness:
    def __init__(self):
        self._noisy = set()
        self._processed = deque()

    def processed(self, message, now):
        self._processed.append((_group(message), message["received_at"], now))

    def forget_all_but(self, backlog):
        """`backlog` is every message that is visible or in flight."""
        if cleared := self._noisy - set(map(_group, backlog)):
            self._noisy -= cleared
            # Their time stays in the total, or every other group's share would jump.
            self._processed = deque(
                (None if group in cleared else group, *span) for group, *span in self._processed
            )

    def choose(self, visible, in_flight, at_most, now):
        """Quiet groups' messages, then those of the noisy group with the fewest in flight. The oldest wins a tie."""
        flying = Counter(map(_group, in_flight))
        seconds = self._recent_seconds(in_flight, now)
        total = seconds.total()
        self._noisy |= {group for group, each in seconds.items() if group and each > _SHARE * total}
        self._noisy |= {
            group
            for group, each in flying.items()
            if each >= _LEAST_IN_FLIGHT and each > _SHARE * len(in_flight)
        }

        def rank(message):
            return flying[group] if (group := _group(message)) in self._noisy else -1

        left, chosen = list(visible), []
        while left and len(chosen) < at_most:
            chosen.append(message := min(left, key=rank))
            left.remove(message)
            flying[_group(message)] += 1
        return chosen

    def _recent_seconds(self, in_flight, now):
        since = now - _RECENT_SECONDS
        while self._processed and self._processed[0][2] < since:
            self._processed.popleft()
        seconds = Counter()
        under_way = [(_group(each), each["received_at"], now) for each in in_flight]
        for group, began, ended in [*self._processed, *under_way]:
            seconds[group] += ended - max(began, since)
        return seconds
