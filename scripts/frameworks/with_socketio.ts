// Runs two servers on different entry nodes, with a client each, and has each broadcast to the other's.
// The argument "sharded" picks the adapter that uses SPUBLISH.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

import { createAdapter, createShardedAdapter } from "@socket.io/redis-adapter";
import { Redis } from "ioredis";
import { Server } from "socket.io";
import { io, type Socket } from "socket.io-client";

import { repeat, setting } from "./rounds.js";

interface Site {
  server: Server;
  client: Socket;
}

async function start(url: string): Promise<Site> {
  const [publisher, subscriber] = [new Redis(url), new Redis(url)];
  const adapter = process.argv[2] === "sharded" ? createShardedAdapter : createAdapter;
  const http = createServer();
  const server = new Server(http, { adapter: adapter(publisher, subscriber) });
  server.on("connection", (socket) => socket.join("room"));
  await once(http.listen(0, "127.0.0.1"), "listening");
  const client = io(`http://127.0.0.1:${(http.address() as AddressInfo).port}`, { transports: ["websocket"] });
  await new Promise<void>((resolve) => client.once("connect", resolve));
  await subscriber.ping(); // it is answered after the subscriptions
  return { server, client };
}

async function broadcast(from: Site, to: Site, n: number): Promise<void> {
  const event = `news ${from.client.id}`;
  const heard = new Promise<number>((resolve) => to.client.once(event, resolve));
  from.server.to("room").emit(event, n);
  assert.equal(await heard, n);
}

/** The sharded adapter hides the TIMEOUT of an SPUBLISH that was under way to a dying master, and times out itself. */
function asTimeout(error: unknown): never {
  const isLost = process.argv[2] === "sharded" && error instanceof Error && error.message.startsWith("timeout reached");
  throw isLost ? new Error(`TIMEOUT ${error.message}`) : error;
}

const [one, other] = await Promise.all([start(setting("REDIS_URL")), start(setting("OTHER_REDIS_URL"))]);
await repeat(async (n) => {
  await broadcast(one, other, n);
  await broadcast(other, one, n);
  // This asks PUBSUB how many servers must answer.
  const sockets = await one.server.in("room").fetchSockets().catch(asTimeout);
  assert.equal(sockets.length, 2);
});
process.exit(0);
