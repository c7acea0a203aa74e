// Adds jobs to a queue, or with the argument "worker" does them.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { type Job, Queue, QueueEvents, Worker } from "bullmq";

import { repeat, setting } from "./rounds.js";

const connection = { url: setting("REDIS_URL") };

function double(job: Job<number>): Promise<number> {
  console.log(`ran ${job.data}`);
  return Promise.resolve(2 * job.data);
}

if (process.argv[2] === "worker") {
  // A job that was taken with no reply comes back as stalled. By default that takes a minute.
  const worker = new Worker("jobs", double, { connection, lockDuration: 5000, stalledInterval: 2000 });
  worker.on("error", console.error);
  await once(process, "SIGTERM");
  await worker.close();
} else {
  const queue = new Queue<number>("jobs", { connection });
  const events = new QueueEvents("jobs", { connection });
  const kinds = [{}, { delay: 100 }, { priority: 3 }, { lifo: true }];
  await repeat(async (n) => {
    while ((await queue.count()) >= 20) await sleep(5);
    await queue.add("double", n, kinds[n % kinds.length]);
  });
  const last = await queue.add("double", -21);
  assert.equal(await last.waitUntilFinished(events), -42);
}
process.exit(0);
