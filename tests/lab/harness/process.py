"""Subprocess, polling and concurrency helpers."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


class LabError(Exception):
    """A lab operation failed."""


def log_progress(message: str) -> None:
    """Print `message` to standard error."""
    print(f"lab: {message}", file=sys.stderr, flush=True)


def run_command(*command: object, stdin: str = "", check: bool = True, timeout: float = 900) -> str:
    """Run `command` and return its standard output. If `check`, a non-zero exit status raises `LabError`."""
    argv = [str(argument) for argument in command]
    completed = subprocess.run(
        argv, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout, check=False
    )
    if check and completed.returncode:
        raise LabError(
            f"{shlex.join(argv)} exited with {completed.returncode}:\n{completed.stdout[-3000:]}{completed.stderr}"
        )
    return completed.stdout


def wait_until[T](predicate: Callable[[], T], timeout: float = 60, description: str = "") -> T:
    """Poll `predicate` and return its first truthy result. A `LabError` from it counts as a falsy result.

    Raise `LabError`, with `description` and the last result, after `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = predicate()
            if result:
                return result
            last_result = repr(result)
        except LabError as error:
            last_result = str(error)
        if time.monotonic() > deadline:
            raise LabError(
                f"Timed out after {timeout} s waiting for {description or predicate}. Last result: {last_result}"
            )
        time.sleep(0.3)


def map_concurrently[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call `function` on each of `items` in a thread pool, and return the results in order."""
    with ThreadPoolExecutor(max_workers=16) as pool:
        return list(pool.map(function, items))
