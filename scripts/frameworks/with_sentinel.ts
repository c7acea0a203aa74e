// Writes and reads through ioredis's Sentinel mode.
import assert from "node:assert/strict";

import { Redis } from "ioredis";

import { repeat, setting } from "./rounds.js";

const sentinels = setting("SENTINELS")
  .split(" ")
  .map((address) => address.split(":"))
  .map(([host, port]) => ({ host, port: Number(port) }));
const client = new Redis({ sentinels, name: "mymaster", db: 1 }).on("error", console.error);
await repeat(async (n) => {
  await client.set("ioredis", n);
  assert.equal(await client.get("ioredis"), String(n));
  console.log(`port ${/tcp_port:(\d+)/.exec(await client.info("server"))?.[1]}`);
});
process.exit(0);
