"""Usage: herd.py plain|cluster HOST:PORT VARIANT DATABASE_URL. See integration/get_or_load_test.go."""

import itertools
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

from redis import Redis, RedisCluster, ResponseError
from shoal_cache import get_or_load

CALLERS = 50
mode, address, variant, database = sys.argv[1:]
decodes = int(variant) % 2 == 1
url = f"redis://{address}?protocol={2 + int(variant) // 2}&socket_timeout=1"
kind = RedisCluster if mode == "cluster" else Redis
client, other = kind.from_url(url, decode_responses=decodes), kind.from_url(url, decode_responses=decodes)
threads = ThreadPoolExecutor(CALLERS)


def as_read(text: str) -> str | bytes:
    return text if decodes else text.encode()


def never() -> str:
    raise AssertionError("a needless load")


def raises(error: type[BaseException], call: Callable[[], object]) -> None:
    try:
        call()
    except error:
        return
    raise AssertionError(f"no {error}")


def check_values(key: str) -> None:
    assert get_or_load(client, key, 60, lambda: None) is None
    assert get_or_load(client, key, 60, lambda: "é".encode()) == as_read("é") == other.get(key)
    assert get_or_load(client, key.encode(), 60, never) == as_read("é")
    assert other.ttl(key) in range(1, 61)
    other.delete(key)
    assert get_or_load(client, key, 0, lambda: "") == get_or_load(client, key, 0, never) == as_read("")
    assert other.ttl(key) == -1
    raises(ValueError, lambda: get_or_load(client, key, -1, never))
    other.rpush(key + "list", "element")
    raises(ResponseError, lambda: get_or_load(client, key + "list", 60, never))


def begin_load(key: str, end: Callable[[], str]) -> tuple[Future[str | bytes | None], threading.Event]:
    loading, finish = threading.Event(), threading.Event()

    def load() -> str:
        loading.set()
        finish.wait()
        return end()

    call = threads.submit(get_or_load, client, key, 60, load)
    loading.wait()
    return call, finish


def check_deletes(key: str) -> None:
    for old_load_ends_first in True, False:
        other.delete(key)
        early, finish = begin_load(key, lambda: "old")
        other.delete(key)
        if old_load_ends_first:
            threading.Timer(0.1, finish.set).start()
        assert get_or_load(client, key, 60, lambda: "new") == as_read("new")
        finish.set()
        assert early.result() == as_read("old")
        assert other.get(key) == as_read("new")


def check_interrupt(key: str) -> None:
    interrupted, finish = begin_load(key, sys.exit)
    threading.Timer(0.1, finish.set).start()
    assert get_or_load(client, key, 60, lambda: "mine") == as_read("mine")
    raises(SystemExit, interrupted.result)


def check_fork(key: str) -> None:
    call, finish = begin_load(key, lambda: "v")
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            os._exit(get_or_load(client, key, 60, lambda: "v") != as_read("v"))
        finally:
            os._exit(1)
    finish.set()
    assert call.result() == as_read("v")
    assert os.waitpid(child, 0)[1] == 0


def query(path: str) -> str:
    connection = HTTPConnection(urlsplit(database).netloc)
    connection.request("GET", f"/{os.getpid()}/{path}")
    with connection.getresponse() as response:
        if response.status != 200:
            raise LookupError(response.status)
        return response.read().decode()


def outcome(key: str) -> str:
    try:
        value = get_or_load(client, key, 60, lambda: query("load"))
    except LookupError:
        return "failed"
    assert isinstance(value, str if decodes else bytes)
    return value.decode() if isinstance(value, bytes) else str(value)


for check in check_values, check_deletes, check_interrupt, check_fork:
    check(f"{check.__name__}:{os.getpid()}")
for number in itertools.count():
    calls = threads.map(outcome, [query(f"key/{number}")] * CALLERS)
    print("called", number, flush=True)
    print("got", number, *(f"{count}*{value}" for value, count in Counter(calls).items()), flush=True)
