"""get_or_load for redis-py and Shoal: a missing key is loaded once, by one caller in all processes.

This file needs nothing but redis-py, so it can be copied. docs/stampede.md describes the LEASE commands.
"""

from __future__ import annotations

import inspect
import itertools
import logging
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import cast

from redis import Redis, RedisCluster, exceptions
from redis.client import NEVER_DECODE

__all__ = ["get_or_load"]

_Client = Redis | RedisCluster
_Loader = Callable[[], str | bytes | None]

# A process that dies frees its lease at once. One that freezes keeps others waiting for _HOLD_MS.
_HOLD_MS = 4000
_EXTEND_SECONDS = 1.0
# One wait in the server is short, so that it ends within any sensible socket_timeout.
_WAIT_MS = 50
# A cache that fails is asked again for long enough to outlast a failover.
_PATIENCE_SECONDS = 10.0
_RETRY_SECONDS = 0.05
# What the Go client stores for a value that does not exist.
_NOT_FOUND = b"\x00shoal:not-found:1\x00\xc7\x5e\x91\x0b\xe4\x3a\x68\xfd"

_log = logging.getLogger(__name__)
_lock = threading.Lock()  # guards the next two
_clock = itertools.count(1)
_flights: dict[tuple[int, int, bytes], _Flight] = {}


def get_or_load(client: _Client, key: str | bytes, ttl: float, load: _Loader) -> str | bytes | None:
    """Return the value of key, as client.get would. If there is none, one caller runs load and stores its result.

    ttl is in seconds, and 0 means no expiry. load runs on a caller's thread, for as long as it needs. If it returns
    None, nothing is stored. If it raises, so do the calls in this process that waited for it, and another process
    loads next. No call returns a value that was loaded before a write or DEL of the key which preceded the call.
    """
    if inspect.iscoroutinefunction(client.execute_command):
        raise TypeError("get_or_load needs a synchronous client")
    if not 0 <= ttl < math.inf:
        raise ValueError(f"ttl must be 0 or more seconds, not {ttl}")
    encoder = client.get_encoder()
    name, called = bytes(encoder.encode(key)), _now()
    place = _place_of(client, name)
    while True:
        with _lock:
            joined = _flights.get(place)
            flight = _flights[place] = joined or _Flight(client, name)
        if joined is None:
            value = flight.lead(ttl, load)
        else:
            flight.closed.wait()
            if called > flight.fresh_at:
                continue
            try:
                value = flight.result.result()
            except CancelledError:
                if not flight.result.cancelled():  # then it is the loader's own
                    raise
                continue
        return None if value is None or value == _NOT_FOUND else cast("str | bytes", encoder.decode(value))


def _place_of(client: _Client, key: bytes) -> tuple[int, int, bytes]:
    """Return the place of a flight. A forked process inherits the flights, but not the threads that would end them."""
    return os.getpid(), id(client), key


def _now() -> int:
    """Return a number that orders the events in this process."""
    with _lock:
        return next(_clock)


class _Flight:
    """The callers of one client who want one key. The first does the work.

    Its result may have been overtaken by a DEL by the time that a later caller joins. So the result is only for
    those who called before fresh_at, the last moment at which it is known to have been current. The rest start again.
    """

    def __init__(self, client: _Client, key: bytes) -> None:
        self.client, self.key = client, key
        self.fresh_at = 0
        self.closed = threading.Event()  # nobody joins any more
        self.result: Future[bytes | None] = Future()

    def lead(self, ttl: float, load: _Loader) -> bytes | None:
        try:
            value, token = self._await_value_or_token()
            if token is not None:
                value = self._fill(token, ttl, load)
            self.result.set_result(value)
            return value
        except Exception as error:
            self.fresh_at = _now()  # an error cannot be stale
            self.result.set_exception(error)
            raise
        finally:
            self._close()
            self.result.cancel()  # takes effect only if this caller was interrupted, which does not concern the others

    def _close(self) -> None:
        place = _place_of(self.client, self.key)
        with _lock:
            if _flights.get(place) is self:
                del _flights[place]
        self.closed.set()

    def _send(self, command: str, *args: str | bytes | int) -> object:
        execute: Callable[..., object] = self.client.execute_command
        return execute(command, self.key, *args, **{NEVER_DECODE: []})

    def _await_value_or_token(self) -> tuple[bytes | None, bytes | None]:
        give_up_at = math.inf
        while True:
            self.fresh_at = _now()
            try:
                reply = self._send("LEASE.GET", "HOLD", _HOLD_MS, "WAIT", _WAIT_MS)
            except (exceptions.RedisError, exceptions.RedisClusterException) as error:
                give_up_at = min(give_up_at, time.monotonic() + _PATIENCE_SECONDS)
                if not _may_pass(error) or time.monotonic() > give_up_at:
                    raise
                time.sleep(_RETRY_SECONDS)
                continue
            state, value, token, _ = cast("tuple[bytes, bytes | None, bytes | None, int]", reply)
            if state != b"busy":
                return value, token
            give_up_at = math.inf

    def _fill(self, token: bytes, ttl: float, load: _Loader) -> bytes | None:
        ended, stored = threading.Event(), False
        try:
            threading.Thread(target=self._extend, args=(token, ended), name="shoal-lease", daemon=True).start()
            self.fresh_at = _now()
            loaded = load()
            if loaded is None:
                return None
            value, sent_at = bytes(self.client.get_encoder().encode(loaded)), _now()
            expiry = ("PX", math.ceil(ttl * 1000)) if ttl else ()
            if self._redeem("LEASE.SET", token, value, *expiry):
                self.fresh_at, stored = sent_at, True
            return value
        finally:
            ended.set()
            if not stored:
                self._redeem("LEASE.RELEASE", token)

    def _extend(self, token: bytes, ended: threading.Event) -> None:
        while not ended.wait(_EXTEND_SECONDS):
            if self._redeem("LEASE.EXTEND", token, _HOLD_MS) is False:
                self._close()  # later callers need not wait for a load that is of no use to them
                return

    def _redeem(self, command: str, token: bytes, *args: str | bytes | int) -> bool | None:
        """Return whether the token stood, or None if that is unknown. The caller gets its value in any case."""
        try:
            return self._send(command, token, *args) == 1
        except (exceptions.RedisError, exceptions.RedisClusterException) as error:
            _log.warning("%s failed: %s", command, error)
            return None


def _may_pass(error: Exception) -> bool:
    """Report whether a failover could be the cause of an error."""
    if isinstance(error, exceptions.AuthenticationError):
        return False
    passing = (
        exceptions.ConnectionError,
        exceptions.TimeoutError,
        exceptions.ClusterError,
        exceptions.TryAgainError,
        exceptions.ReadOnlyError,
        exceptions.RedisClusterException,
    )
    return isinstance(error, passing) or str(error).startswith("TIMEOUT ")
