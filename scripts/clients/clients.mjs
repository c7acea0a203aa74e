// Usage: node clients.mjs NAME HOST PORT TAG...
// Repeats one library's round on each hash tag until SIGTERM, and dies at the first error.
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { Queue, QueueEvents, Worker } from "bullmq";
import { Cluster } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import { createCluster } from "redis";
import Redlock from "redlock";

const [name, host, port, ...tags] = process.argv.slice(2);
const ioredis = () => new Cluster([{ host, port: Number(port) }]);
const counting = "return redis.call('incr', KEYS[1] .. ':undeclared')";

// Each returns a round, which takes a tag and its own number.
const applications = {
  async ioredis() {
    const [client, listener, heard] = [ioredis(), ioredis(), new EventEmitter()];
    client.defineCommand("count", { numberOfKeys: 1, lua: counting });
    listener.on("message", (channel, message) => heard.emit(channel, message));
    await listener.subscribe(...tags);
    return async (tag, n) => {
      assert.equal(await client.count(tag), n);
      assert.deepEqual(await client.multi().incr(tag).hset(tag + "h", "n", n).hget(tag + "h", "n").exec(), [
        [null, n],
        [null, n === 1 ? 1 : 0],
        [null, String(n)],
      ]);
      const [message] = await Promise.all([once(heard, tag), client.publish(tag, n)]);
      assert.deepEqual(message, [String(n)]);
    };
  },

  async "node-redis"() {
    // Without useReplicas, node-redis hangs up on a master that has become a replica, and fails the commands under way there.
    const client = createCluster({ rootNodes: [{ url: `redis://${host}:${port}` }], useReplicas: true });
    const heard = new EventEmitter();
    await client.on("error", console.error).connect();
    await client.subscribe(tags, (message, channel) => heard.emit(channel + message));
    return async (tag, n) => {
      assert.equal(await client.eval(counting, { keys: [tag] }), n);
      assert.deepEqual(await client.multi().incr(tag).get(tag).exec(), [n, String(n)]);
      // node-redis subscribes anew when its node becomes a replica, and misses what is published meanwhile.
      const arrival = once(heard, tag + n);
      do await client.publish(tag, String(n));
      while (!(await Promise.race([arrival, sleep(500)])));
    };
  },

  async redlock() {
    const client = ioredis();
    const redlock = new Redlock([client]);
    return async (tag, n) => {
      const lock = await redlock.acquire([tag + "lock"], 60_000);
      await assert.rejects(redlock.acquire([tag + "lock"], 60_000, { retryCount: 0 }));
      assert.equal(await client.incr(tag), n);
      await (await lock.extend(60_000)).release();
    };
  },

  async "rate-limiter-flexible"() {
    const limiter = new RateLimiterRedis({ storeClient: ioredis(), points: 2, duration: 3600 });
    return async (tag, n) => {
      assert.equal((await limiter.consume(tag + n, 2)).remainingPoints, 0);
      await assert.rejects(limiter.consume(tag + n), { consumedPoints: 3 });
      assert.equal((await limiter.get(tag + n)).consumedPoints, 3);
      assert.ok(await limiter.delete(tag + n));
    };
  },

  async bullmq() {
    const queues = {};
    for (const tag of tags) {
      const options = { connection: ioredis() };
      const runs = new Map();
      const work = async (job) => runs.set(job.id, (runs.get(job.id) ?? 0) + 1) && 2 * job.data.n;
      new Worker(tag, work, options).on("error", console.error);
      queues[tag] = { queue: new Queue(tag, options), events: new QueueEvents(tag, options), runs };
      await queues[tag].events.waitUntilReady();
    }
    const kinds = [{}, { delay: 5 }, { priority: 3 }, { lifo: true }];
    return async (tag, n) => {
      const { queue, events, runs } = queues[tag];
      const job = await queue.add("double", { n }, kinds[n % kinds.length]);
      assert.equal(await job.waitUntilFinished(events), 2 * n);
      assert.equal(runs.get(job.id), 1);
      assert.equal(await queue.getCompletedCount(), n);
    };
  },
};

let stopping = false;
process.on("SIGTERM", () => (stopping = true));
const round = await applications[name]();
for (let n = 1; !stopping; n++) {
  await Promise.all(tags.map((tag) => round(tag, n)));
  console.log("done");
  await sleep(1);
}
process.exit(0);
