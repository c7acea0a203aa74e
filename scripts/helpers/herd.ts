// Usage: herd.js ioredis|node-redis plain|cluster HOST:PORT VARIANT DATABASE_URL. See integration/get_or_load_test.go.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { getOrLoad, getOrLoadBuffer } from "./shoal-cache.mjs";

const CALLERS = 50;
const [library, mode, address, variant, database] = process.argv.slice(2);
const url = `redis://${address}`;
const protocol = Number(variant) < 2 ? 2 : 3;
const odd = Number(variant) % 2 === 1;

async function connect(keyPrefix: string | undefined) {
  if (library === "ioredis") {
    const { Cluster, Redis } = await import("ioredis");
    const options = { keyPrefix, enableAutoPipelining: odd };
    const client = mode === "cluster" ? new Cluster([url], { ...options, redisOptions: { protocol } }) : new Redis(url, { ...options, protocol });
    client.on("error", console.error);
    return client;
  }
  const { createClient, createCluster } = await import("redis");
  const options = { RESP: protocol, keyPrefix } as const;
  if (mode === "cluster") return createCluster({ ...options, rootNodes: [{ url }] }).on("error", console.error).connect();
  return createClient({ ...options, url }).on("error", console.error).connect();
}

// All processes of a herd must use the same key, whatever their prefix.
const prefix = odd ? "herd:" : undefined;
const client = await connect(prefix);
const never = () => assert.fail("a needless load");

async function checkValues(key: string) {
  assert.equal(await getOrLoad(client, key, 60_000, () => undefined), null);
  await assert.rejects(getOrLoad(client, key, 60_000, () => [1] as never), TypeError);
  assert.equal(await getOrLoad(client, key, 60_000, () => "é"), "é");
  assert.equal(await client.get(key), "é");
  assert.equal(await getOrLoad(client, key, 60_000, never), "é");
  assert.ok(Number(await client.ttl(key)) > 0);
  for (const bytes of [Buffer.from([0xff, 0]), Buffer.alloc(0)]) {
    await client.del(key);
    assert.deepEqual(await getOrLoadBuffer(client, key, 0, () => bytes), bytes);
    assert.deepEqual(await getOrLoadBuffer(client, key, 0, never), bytes);
    assert.equal(await client.ttl(key), -1);
  }
  await assert.rejects(getOrLoad(client, key, NaN, never), RangeError);
  await ("callBuffer" in client ? client.hset(key + "hash", "f", "v") : client.hSet(key + "hash", "f", "v"));
  await assert.rejects(getOrLoad(client, key + "hash", 1, never), /WRONGTYPE/);
}

async function checkDeletes(key: string) {
  for (const oldLoadEndsFirst of [true, false]) {
    await client.del(key);
    const load = new EventEmitter();
    const early = getOrLoad(client, key, 60_000, async () => {
      load.emit("begun");
      await once(load, "finish");
      return "old";
    });
    await once(load, "begun");
    await client.del(key);
    const late = getOrLoad(client, key, 60_000, () => "new");
    if (oldLoadEndsFirst) load.emit("finish");
    assert.equal(await late, "new");
    load.emit("finish");
    assert.equal(await early, "old");
    assert.equal(await client.get(key), "new");
  }
}

// With no helper, waiters stand in front of the holder on the client's one connection.
async function checkBareCommands(key: string) {
  async function send(...args: [string, ...string[]]): Promise<unknown> {
    if ("callBuffer" in client) return client.call(...args);
    return "masters" in client ? client.sendCommand(key, false, args) : client.sendCommand(args);
  }
  async function call() {
    for (;;) {
      const [state, value, token] = (await send("LEASE.GET", key, "HOLD", "600000", "WAIT", "600000")) as string[];
      if (state === "hit") return value;
      if (state !== "fill") continue;
      await sleep(100);
      await send("LEASE.SET", key, token, "loaded");
      return "loaded";
    }
  }
  for (const callers of [2, CALLERS]) {
    await send("DEL", key);
    assert.deepEqual(new Set(await Promise.all(Array.from({ length: callers }, call))), new Set(["loaded"]));
  }
}

class QueryFailed extends Error {}

async function query(path: string) {
  const response = await fetch(`${database}/${process.pid}/${path}`);
  if (!response.ok) throw new QueryFailed();
  return response.text();
}

async function outcome(key: string) {
  try {
    return await getOrLoad(client, key, 60_000, () => query("load"));
  } catch (error) {
    if (error instanceof QueryFailed) return "failed";
    throw error;
  }
}

for (const check of odd ? [checkValues, checkDeletes] : [checkValues, checkDeletes, checkBareCommands]) {
  await check(`${check.name}:${process.pid}`);
}
for (let round = 0; ; round++) {
  const key = (await query(`key/${round}`)).slice(prefix?.length);
  const calls = Promise.all(Array.from({ length: CALLERS }, () => outcome(key)));
  console.log(`called ${round}`);
  const values = await calls;
  const counts = [...new Set(values)].map((value) => `${values.filter((other) => other === value).length}*${value}`);
  console.log(`got ${round} ${counts.join(" ")}`);
}
