"""What the Python programs share. integration/frameworks_test.go describes their output."""

import itertools
import os
import signal
from collections.abc import Callable

from redis import ResponseError


def say(line: str) -> None:
    # One write, so that the lines of several processes do not mix.
    os.write(1, f"{line}\n".encode())


def repeat(play: Callable[[int], None]) -> None:
    """Plays rounds until SIGTERM. Any error but TIMEOUT ends the program."""
    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    for n in itertools.count(1):
        if signals:
            return
        try:
            play(n)
            say(f"acknowledged {n}")
        except ResponseError as error:
            if "TIMEOUT" not in str(error):
                raise
            say(f"unknown {n}: {error}")
