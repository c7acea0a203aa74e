"""Makes every kind of call to Django's cache."""

import os

from django.conf import settings
from django.core.cache import cache

from rounds import repeat

backend = "django.core.cache.backends.redis.RedisCache"
settings.configure(CACHES={"default": {"BACKEND": backend, "LOCATION": os.environ["REDIS_URL"]}})
kept = {f"kept:{i}": [i] for i in range(30)}


def play(n: int) -> None:
    key = f"key:{n}"
    assert cache.add(key, 1)
    assert not cache.add(key, 2)
    assert cache.incr(key, 5) == 6
    assert cache.decr(key) == 5
    assert cache.touch(key, 600)
    cache.set(key, {"n": n}, timeout=None)
    assert cache.get(key) == {"n": n}
    assert cache.delete(key)
    assert not cache.has_key(key)
    assert cache.get_or_set(key, lambda: "made") == "made"

    many = {f"{key}:{i}": i for i in range(10)}
    assert cache.set_many(many, timeout=600) == []
    assert cache.get_many([*many, *kept]) == many | kept
    cache.delete_many([key, *many])
    assert cache.get_many(many) == {}


cache.set_many(kept, timeout=600)
repeat(play)
cache.clear()
assert cache.get_many(kept) == {}
