"""Polling with a deadline, backoff and progress messages."""

import time
from collections.abc import Callable

MIN_INTERVAL, MAX_INTERVAL = 0.1, 3.0
LOG_INTERVAL = 10.0


class Poller:
    """The timer of a polling loop, whose interval grows with the time since the last progress.

    `deadline` is a `time.monotonic()` value. `log_progress` is called at most once every `LOG_INTERVAL` seconds.
    """

    def __init__(self, deadline: float, log_progress: Callable[[str], None]) -> None:
        self._deadline, self._log_progress = deadline, log_progress
        self._progressed_at = self._logged_at = time.monotonic()

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() >= self._deadline

    def reset_backoff(self) -> None:
        """Record progress, which resets the interval to `MIN_INTERVAL`."""
        self._progressed_at = time.monotonic()

    def wait_for_next_poll(self, message: str) -> None:
        """Sleep for one interval, or until the deadline. `message` describes what the loop is waiting for."""
        now = time.monotonic()
        if now - self._logged_at >= LOG_INTERVAL:
            self._log_progress(message)
            self._logged_at = now
        # The added latency is at most 5% of the time already spent without progress.
        interval = min(max(MIN_INTERVAL, (now - self._progressed_at) / 20), MAX_INTERVAL)
        time.sleep(max(0.0, min(interval, self._deadline - now)))
