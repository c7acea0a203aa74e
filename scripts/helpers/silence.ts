// While it reconnects, a client may keep a command for good. These tests play such a client, on a clock of their own.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";

import { getOrLoad } from "./shoal-cache.mjs";

const FILL = [Buffer.from("fill"), null, Buffer.from("token"), -2];

/** Returns a client that answers LEASE.GET with reply, and nothing else at all. */
function clientWith(reply: Promise<unknown>) {
  const sent: string[] = [];
  function sendCommand([command]: string[]) {
    sent.push(command);
    return command === "LEASE.GET" ? reply : new Promise(() => {});
  }
  return { sent, sendCommand };
}

/** Returns the value or the error that a call has after so many seconds. */
async function after(t: TestContext, seconds: number, call: () => Promise<unknown>) {
  t.mock.timers.enable({ apis: ["setInterval"] });
  let result: unknown = "still waiting";
  call().then((value) => (result = value), (error) => (result = String(error)));
  for (await nextTurn(); seconds > 0; seconds--) {
    t.mock.timers.tick(1000);
    await nextTurn();
  }
  return result;
}

test("a value that cannot be stored is returned", async (t) => {
  const client = clientWith(Promise.resolve(FILL));
  assert.equal(await after(t, 4, () => getOrLoad(client, "k", 0, () => "v")), "v");
});

test("a loader's error is thrown though its lease cannot be released", async (t) => {
  const client = clientWith(Promise.resolve(FILL));
  assert.equal(await after(t, 2, () => getOrLoad(client, "k", 0, () => Promise.reject("failed"))), "failed");
});

test("a call fails without an answer, and a lease that comes late is released", async (t) => {
  let answer: (reply: unknown) => void = assert.fail as never;
  const client = clientWith(new Promise((resolve) => (answer = resolve)));
  assert.match(String(await after(t, 10, () => getOrLoad(client, "k", 0, () => "v"))), /has not answered/);
  answer(FILL);
  await nextTurn();
  assert.deepEqual(client.sent, ["LEASE.GET", "LEASE.RELEASE"]);
});
