"""Writes and reads through redis-py's Sentinel mode."""

import os

from redis import exceptions
from redis.sentinel import Sentinel

from rounds import repeat, say

addresses = [address.split(":") for address in os.environ["SENTINELS"].split()]
sentinel = Sentinel([(host, int(port)) for host, port in addresses])
client = sentinel.master_for("mymaster", db=1)


def write_and_read(n: int) -> None:
    client.set("redis-py", n)
    assert client.get("redis-py") == b"%d" % n
    say(f"port {client.info('server')['tcp_port']}")


def play(n: int) -> None:
    try:
        write_and_read(n)
    except exceptions.ConnectionError:
        write_and_read(n)  # redis-py asks its Sentinels again only for the next command


repeat(play)
