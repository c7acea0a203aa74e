"""Writes and reads through redis-py's Sentinel mode."""

import os

from redis.backoff import ExponentialBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from rounds import repeat, say

addresses = [address.split(":") for address in os.environ["SENTINELS"].split()]
sentinel = Sentinel([(host, int(port)) for host, port in addresses])
client = sentinel.master_for("mymaster", db=1, retry=Retry(ExponentialBackoff(), 5))


def play(n: int) -> None:
    client.set("redis-py", n)
    assert client.get("redis-py") == b"%d" % n
    say(f"port {client.info('server')['tcp_port']}")


repeat(play)
