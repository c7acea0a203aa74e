"""Usage: clients.py NAME HOST PORT TAG...

Repeats a round on each hash tag until SIGTERM, and dies at the first error.
"""

import itertools
import signal
import sys
import threading

from redis.cluster import RedisCluster

_, _, host, port, *tags = sys.argv
stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())

client = RedisCluster(host=host, port=int(port))
counting = "return redis.call('incr', KEYS[1] .. ':undeclared')"
listener = client.pubsub(ignore_subscribe_messages=True)
listener.subscribe("news")
listener.get_message(timeout=30)

for n in itertools.count(1):
    for tag in tags:
        with client.lock(tag + "lock", timeout=60):
            assert client.incr(tag) == n
        assert client.eval(counting, 1, tag) == n
        assert client.pipeline().rpush(tag + "list", n).lpop(tag + "list").execute() == [1, b"%d" % n]
    client.publish("news", n)
    assert listener.get_message(timeout=30)["data"] == b"%d" % n
    print("done", flush=True)
    if stopping.wait(0.001):
        break
