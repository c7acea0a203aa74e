"""The tasks of `celery -A with_celery worker`. Run by itself, it sends them."""

import os
import time

from celery import Celery
from redis import Redis

from rounds import repeat, say

url = os.environ["REDIS_URL"]
app = Celery("with_celery", broker=url, backend=url, broker_channel_error_retry=True)


def double(n: int) -> int:
    say(f"ran {n}")
    return 2 * n


task = app.task(double, name="double")


def main() -> None:
    client = Redis.from_url(url)

    def send(n: int) -> None:
        while client.llen("celery") == 10:
            time.sleep(0.005)
        task.apply_async([n], countdown=0.1 if n % 5 == 0 else None)

    repeat(send)
    assert task.delay(-21).get(timeout=10) == -42
    assert app.control.ping(timeout=10, limit=1)


if __name__ == "__main__":
    main()
