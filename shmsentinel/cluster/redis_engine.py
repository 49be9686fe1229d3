"""Redis or Valkey as the engine. Each request is one script on one key, on the server's clock."""

import asyncio
import contextlib
import hashlib
import os
import secrets
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import redis.asyncio as redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from shmsentinel.cluster.catalog import flow_id
from shmsentinel.cluster.engines import LOST, Done, Order
from shmsentinel.cluster.frames import Status
from shmsentinel.settings.cluster import redis_nodes
from shmsentinel.slots.cluster import window_ms

PREFIX = "shmsentinel:v1:"
HOST_LIFE_MS = 10_000

# A key holds pairs, oldest first, of when tokens leave the window and how many. The kinds are
# those of meters.py: "rate" is RateMeter, "key" a KeyMeter's rate, and "sentinel" the others.
TAKE = """
local kind, window, bucket = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local limit, count, may_borrow = tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6] == '1'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call('GET', KEYS[1])
local old = stored and cmsgpack.unpack(stored) or {}
local live, used = {}, 0
for i = 1, #old, 2 do
  if old[i] > now then
    live[#live + 1] = old[i]
    live[#live + 1] = old[i + 1]
    used = used + old[i + 1]
  end
end

local status, wait, left, leaves = 0, 0, limit - used - count, now + window + 1
if kind == 'key' then
  leaves = live[1] or now + window
elseif kind == 'sentinel' then
  local edge = now - now % bucket
  left, leaves = limit - used * 1000 / window - count, edge + window
  if left < 0 and may_borrow and live[1] == edge + bucket and left + live[2] >= 0 then
    status, wait, left, leaves = 2, math.floor(1000 * bucket / window), 0, leaves + bucket
  end
end
if left < 0 then
  return {1, 0, kind ~= 'sentinel' and live[1] and live[1] - now or 0}
end

local last = live[#live - 1]
if last and math.floor(last / bucket) >= math.floor(leaves / bucket) then
  leaves = math.max(last, leaves)
  live[#live - 1], live[#live] = leaves, live[#live] + count
else
  live[#live + 1] = leaves
  live[#live + 1] = count
end
redis.call('SET', KEYS[1], cmsgpack.pack(live), 'PX', string.format('%d', leaves - now))
return {status, math.floor(left), wait}
"""
TAKE_SHA = hashlib.sha1(TAKE.encode(), usedforsecurity=False).hexdigest()

# It writes, so it fails on a replica or a full server just as TAKE would.
PING = """
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], now + ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return redis.call('ZCARD', KEYS[1])
"""

Arguments = tuple[object, ...]


class RedisEngine:
    """`scope` parts this application's keys from others'. `host` names it among its peers."""

    def __init__(
        self, url: str, password_env: str | None, namespace: str, scope: str, host: str = ""
    ) -> None:
        self._url = url
        self._password_env = password_env
        self._prefix = f"{PREFIX}{scope}:" if scope else PREFIX
        self._hosts_key = f"{PREFIX}hosts:{namespace}"
        self._host = host or secrets.token_hex(8)
        self._hosts = 1
        self._clients: list[Any] = []  # the first is the one to use
        self._queue: list[tuple[Arguments, Done]] = []
        self._sender: asyncio.Task[None] | None = None
        self._failure: OSError | None = None

    async def open(self, alarm: Callable[[], None]) -> None:
        self._alarm = alarm
        self._failure = None
        with _as_os_error():
            self._clients = _connect(self._url, self._password_env)
        await self.ping()  # the first takes the handshakes, and says nothing of the latency

    async def ping(self) -> int:
        if self._failure:
            raise self._failure
        with _as_os_error():
            client = self._clients[0]
            hosts: int = await client.eval(PING, 1, self._hosts_key, self._host, HOST_LIFE_MS)
        self._hosts = hosts
        return hosts

    def request(self, order: Order, done: Done) -> None:
        if self._failure or not self._clients:
            done(LOST, 0, 0)
            return
        self._queue.append((self._arguments(order), done))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    def _arguments(self, order: Order) -> Arguments:
        rule, value, limit, tokens, prioritized = order
        assert rule.cluster_config
        window = window_ms(rule)
        kind, bucket = "key" if value else "rate", window // 50 + 1
        if rule.period_ms is None:
            kind, bucket = "sentinel", window // rule.cluster_config.sample_count
        key = f"{self._prefix}{flow_id(rule)}:{kind}:{window}"
        if value:
            key += ":" + hashlib.blake2b(value, digest_size=16).hexdigest()
        limit *= 1 if rule.cluster_config.threshold_type else self._hosts
        return (1, key, kind, window, bucket, limit, tokens, int(prioritized))

    async def _send_all(self) -> None:
        """Send what has gathered as one pipeline, for as long as more gathers meanwhile."""
        batch: list[tuple[Arguments, Done]] = []
        try:
            while self._queue:
                batch, self._queue = self._queue, []
                with _as_os_error():
                    replies = await self._run([arguments for arguments, _ in batch])
                answered, batch = batch, []
                for (_, done), reply in zip(answered, replies, strict=True):
                    if isinstance(reply, Exception):
                        self._alarm()
                        done(Status.FAIL, 0, 0)
                    else:
                        done(*reply)
        except OSError as error:
            self._failure = error
            self._alarm()
        finally:
            self._queue[:0] = batch  # for `close` to answer

    async def _run(self, requests: list[Arguments]) -> list[Any]:
        replies = await self._pipeline("EVALSHA", TAKE_SHA, requests)
        missed = [n for n, reply in enumerate(replies) if isinstance(reply, NoScriptError)]
        if missed:
            again = await self._pipeline("EVAL", TAKE, [requests[n] for n in missed])
            for n, reply in zip(missed, again, strict=True):
                replies[n] = reply
        return replies

    async def _pipeline(self, command: str, script: str, requests: list[Arguments]) -> list[Any]:
        pipeline = self._clients[0].pipeline(transaction=False)
        for arguments in requests:
            pipeline.execute_command(command, script, *arguments)
        return list(await pipeline.execute(raise_on_error=False))

    async def close(self) -> None:
        clients, self._clients = self._clients, []
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender], timeout=0.5)
        queue, self._queue = self._queue, []
        for _, done in queue:
            done(LOST, 0, 0)
        for client in clients:
            with contextlib.suppress(OSError), _as_os_error():
                await asyncio.wait_for(client.aclose(), 0.5)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException, TypeError, ValueError) as error:
        # The last two are how redis-py refuses an option in the URL.
        raise ConnectionError(f"{type(error).__name__}: {error}") from None


def _connect(url: str, password_env: str | None) -> list[Any]:
    parts, nodes = urlsplit(url.replace("[", "%5B").replace("]", "%5D")), redis_nodes(url)
    scheme, _, kind = parts.scheme.partition("+")
    path = parts.path
    if kind == "sentinel":
        service, _, path = path[1:].partition("/")
    user, at, _ = parts.netloc.rpartition("@")
    plain = f"{scheme}://{user}{at}{nodes[0]}/{path.strip('/')}?{parts.query}"
    options: dict[str, Any] = dict(parse_url(plain))
    if options.pop("connection_class", None):
        options["ssl"] = True
    if password_env:
        if password_env not in os.environ:
            raise ConnectionError(f"`password_env`: {password_env} is not set")
        options["password"] = os.environ[password_env]
    options["retry"] = Retry(NoBackoff(), 0)  # a repeated script would charge twice
    if not kind:
        return [redis.Redis(**options)]
    for each in ("host", "port"):
        del options[each]
    if kind == "cluster":
        options.pop("db", None)
        startup = [redis.cluster.ClusterNode(*node) for node in nodes]
        return [redis.RedisCluster(startup_nodes=startup, require_full_coverage=False, **options)]
    own = {name: value for name, value in options.items() if name.startswith(("ssl", "retry"))}
    own |= {"password": options.pop("sentinel_password", None), "socket_timeout": 0.5}
    sentinels: Any = redis.Sentinel(nodes, sentinel_kwargs=own)
    return [sentinels.master_for(service, **options), *sentinels.sentinels]
