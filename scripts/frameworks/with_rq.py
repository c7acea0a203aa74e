"""Enqueues jobs, or with the argument "worker" does them."""

import os
import sys
import time

from redis import Redis, ResponseError
from rq import Queue, Worker

from rounds import repeat, say


def double(n: int) -> int:
    say(f"ran {n}")
    return 2 * n


def work(url: str) -> None:
    Worker(["default"], connection=Redis.from_url(url, retry_on_error=[ResponseError])).work()


def produce(url: str) -> None:
    queue = Queue(connection=Redis.from_url(url))

    def enqueue(n: int) -> None:
        while len(queue) >= 10:
            time.sleep(0.005)
        queue.enqueue("with_rq.double", n)

    repeat(enqueue)
    result = queue.enqueue("with_rq.double", -21).latest_result(timeout=30)
    assert result and result.return_value == -42


if __name__ == "__main__":
    main = work if sys.argv[1:] == ["worker"] else produce
    main(os.environ["REDIS_URL"])
