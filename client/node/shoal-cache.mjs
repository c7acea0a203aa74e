// getOrLoad for ioredis, node-redis and Shoal: a missing key is loaded once, by one caller in all processes.
// This file imports neither client, so it can be copied. docs/stampede.md describes the LEASE commands.

import { setTimeout as sleep } from "node:timers/promises";

// A process that dies frees its lease at once. One that freezes keeps others waiting for HOLD_MS.
const HOLD_MS = 4000;
const EXTEND_MS = 1000;
// One wait in the server is short, so that it ends within any sensible command timeout.
const WAIT_MS = 50;
// A cache that fails is asked again for long enough to outlast a failover, which node-redis notices only after 5 s.
const PATIENCE_MS = 10_000;
// Once the load has ended, its callers wait no longer than this for each further reply.
const REDEEM_MS = 2000;
const TICK_MS = 1000;
// What the Go client stores for a value that does not exist.
const NOT_FOUND = Buffer.from("\x00shoal:not-found:1\x00\xc7\x5e\x91\x0b\xe4\x3a\x68\xfd", "latin1");

/** @typedef {{ sendCommand(...args: never[]): unknown }} Client A client or a cluster, of ioredis or node-redis. */
/** @typedef {string | Buffer | null | undefined} Loaded */
/** @typedef {() => Loaded | PromiseLike<Loaded>} Loader */

/**
 * Returns the value of key. If there is none, one caller runs load and stores its result.
 *
 * load may take as long as it needs. If it returns null or undefined, nothing is stored, and the result is null. If it
 * throws, so do the calls in this process that waited for it, and another process loads next. No call returns a value
 * that was loaded before a write or DEL of the key which preceded the call.
 *
 * @param {Client} client
 * @param {string} key
 * @param {number} ttlMs 0 means no expiry.
 * @param {Loader} load
 * @returns {Promise<string | null>}
 */
export async function getOrLoad(client, key, ttlMs, load) {
  return (await share(client, key, ttlMs, load))?.toString() ?? null;
}

/**
 * Is getOrLoad for values that are not text.
 *
 * @param {Client} client
 * @param {string} key
 * @param {number} ttlMs
 * @param {Loader} load
 * @returns {Promise<Buffer | null>}
 */
export async function getOrLoadBuffer(client, key, ttlMs, load) {
  const shared = await share(client, key, ttlMs, load);
  return shared && Buffer.from(shared);
}

/** @type {WeakMap<Client, Map<string, Flight>>} */
const flightsOf = new WeakMap();
/** Orders the events in this process. */
let clock = 0;

/** @type {typeof getOrLoadBuffer} */
const share = async (client, key, ttlMs, load) => {
  if (typeof key !== "string") throw new TypeError(`key must be a string, not ${typeof key}`);
  if (!Number.isFinite(ttlMs) || ttlMs < 0) throw new RangeError(`ttlMs must be 0 or more milliseconds, not ${ttlMs}`);
  const flights = flightsOf.get(client) ?? new Map();
  flightsOf.set(client, flights);
  const called = ++clock;
  for (;;) {
    /** @type {Flight} */
    const flight = flights.get(key) ?? new Flight(senderFor(client, key), ttlMs, load, () => flights.delete(key));
    flights.set(key, flight);
    await flight.closed;
    if (called < flight.freshAt) {
      const value = await flight.result;
      return value?.equals(NOT_FOUND) ? null : value;
    }
  }
};

/**
 * The callers of one client who want one key.
 *
 * Its result may have been overtaken by a DEL by the time that a later caller joins. So the result is only for
 * those who called before freshAt, the last moment at which it is known to have been current. The rest start again.
 */
class Flight {
  freshAt = 0;
  /** @type {(() => void) | undefined} Set while callers may join. */
  #close;
  #send;

  /**
   * @param {ReturnType<typeof senderFor>} send
   * @param {number} ttlMs
   * @param {Loader} load
   * @param {() => void} forget keeps callers from joining.
   */
  constructor(send, ttlMs, load, forget) {
    this.#send = send;
    /** @type {Promise<void>} */
    this.closed = new Promise((resolve) => {
      this.#close = () => {
        this.#close = undefined;
        forget();
        resolve();
      };
    });
    this.result = this.#lead(ttlMs, load);
  }

  /** @type {(ttlMs: number, load: Loader) => Promise<Buffer | null>} */
  async #lead(ttlMs, load) {
    try {
      const { value, token } = await this.#awaitValueOrToken();
      return token ? await this.#fill(token, ttlMs, load) : value;
    } catch (error) {
      this.freshAt = ++clock; // an error cannot be stale
      throw error;
    } finally {
      this.#close?.();
    }
  }

  async #awaitValueOrToken() {
    const began = performance.now();
    for (let giveUpAt = Infinity; ; ) {
      const asked = performance.now();
      this.freshAt = ++clock;
      try {
        const { value, token } = await this.#ask();
        if (value || token) return { value, token };
        giveUpAt = Infinity;
      } catch (error) {
        giveUpAt = Math.min(giveUpAt, performance.now() + PATIENCE_MS);
        if (!mayPass(error) || performance.now() > giveUpAt) throw error;
      }
      // On a busy connection the wait yields at once. So ask again after a tenth of the time spent so far.
      const pause = asked + Math.min((asked - began) / 10 + 2, WAIT_MS) - performance.now();
      if (pause > 0) await sleep(pause);
    }
  }

  async #ask() {
    const answer = this.#send("LEASE.GET", "HOLD", `${HOLD_MS}`, "WAIT", `${WAIT_MS}`, "YIELD").then((reply) => {
      const [, value, token] = /** @type {[Buffer, Buffer | null, Buffer | null]} */ (reply);
      return { value, token };
    });
    try {
      return await within(PATIENCE_MS, answer);
    } catch (error) {
      // The client may yet send the command, and others would wait for a lease that nobody uses.
      answer.then(({ token }) => token && this.#redeem("LEASE.RELEASE", token), () => {});
      throw error;
    }
  }

  /** @type {(token: Buffer, ttlMs: number, load: Loader) => Promise<Buffer | null>} */
  async #fill(token, ttlMs, load) {
    let stored = false;
    const extending = setInterval(async () => {
      if ((await this.#redeem("LEASE.EXTEND", token, `${HOLD_MS}`)) !== false) return;
      clearInterval(extending);
      this.#close?.(); // later callers need not wait for a load that is of no use to them
    }, EXTEND_MS).unref();
    try {
      this.freshAt = ++clock;
      const loaded = await load();
      if (loaded === null || loaded === undefined) return null;
      if (typeof loaded !== "string" && !Buffer.isBuffer(loaded)) {
        throw new TypeError(`load must return a string or a Buffer, not ${typeof loaded}`);
      }
      const value = Buffer.from(loaded);
      const sentAt = ++clock;
      const expiry = ttlMs > 0 ? ["PX", `${Math.ceil(ttlMs)}`] : [];
      stored = (await this.#redeem("LEASE.SET", token, value, ...expiry)) === true;
      if (stored) this.freshAt = sentAt;
      return value;
    } finally {
      clearInterval(extending);
      if (!stored) await this.#redeem("LEASE.RELEASE", token);
    }
  }

  /**
   * Returns whether the token stood, or undefined if that is unknown. The caller gets its value in any case.
   * @type {(command: string, token: Buffer, ...args: (string | Buffer)[]) => Promise<boolean | undefined>}
   */
  async #redeem(command, token, ...args) {
    try {
      return Number(await within(REDEEM_MS, this.#send(command, token, ...args))) === 1;
    } catch {
      return undefined;
    }
  }
}

class NoAnswerError extends Error {}

/**
 * Is reply, but fails after ms: while a client tries to reconnect, it may keep a command for good.
 * Time is counted in ticks, so that a blocked event loop is not held against the cache.
 *
 * @template T
 * @param {number} ms
 * @param {Promise<T>} reply
 * @returns {Promise<T>}
 */
async function within(ms, reply) {
  let ticker;
  const silence = new Promise((_, reject) => {
    let waited = 0;
    ticker = setInterval(() => {
      if ((waited += TICK_MS) >= ms) reject(new NoAnswerError(`the cache has not answered for ${ms} ms`));
    }, TICK_MS);
  });
  try {
    return await Promise.race([reply, silence]);
  } finally {
    clearInterval(ticker);
  }
}

/**
 * Reports whether a failover could be the cause of an error. Only the server's errors begin with a code.
 * @param {unknown} error
 */
function mayPass(error) {
  if (!(error instanceof Error) || error instanceof TypeError || error instanceof NoAnswerError) return false;
  const code = /^[A-Z]+(?= )/.exec(error.message)?.[0];
  return !code || ["CLUSTERDOWN", "TRYAGAIN", "TIMEOUT", "LOADING", "READONLY"].includes(code);
}

/**
 * Returns a function that sends a command on key to its master, and gives the strings of the reply as Buffers.
 * Neither client knows the LEASE commands, so neither would route them or add its keyPrefix.
 *
 * @param {Client} client
 * @param {string} key
 * @returns {(command: string, ...args: (string | Buffer)[]) => Promise<unknown>}
 */
function senderFor(client, key) {
  /** @typedef {{ getKeys(): Buffer[] }} Command */
  /** @typedef {{ options: { keyPrefix?: string | Buffer }, sendCommand(command: Command): unknown }} IORedis */
  /** @typedef {{ _keyPrefix?: string | Buffer, sendCommand(...args: unknown[]): Promise<unknown> }} NodeRedis */
  const prefixed = (/** @type {string | Buffer} */ prefix = "") => Buffer.concat([Buffer.from(prefix), Buffer.from(key)]);

  if ("callBuffer" in client) {
    const ioredis = /** @type {IORedis} */ (/** @type {Client} */ (client));
    const name = prefixed(ioredis.options.keyPrefix);
    // A view of the client that names each command's key. It keeps out of automatic pipelines, where one reply holds up all.
    const view = Object.create(ioredis);
    view.options = { ...ioredis.options, enableAutoPipelining: false };
    view.sendCommand = (/** @type {Command} */ command) => ioredis.sendCommand(Object.assign(command, { getKeys: () => [name] }));
    return (command, ...args) => view.callBuffer(command, name, ...args);
  }
  const nodeRedis = /** @type {NodeRedis} */ (client);
  const name = prefixed(nodeRedis._keyPrefix);
  const route = "masters" in client ? [name, false] : [];
  const asBuffers = { typeMapping: { ["$".charCodeAt(0)]: Buffer } };
  return (command, ...args) => nodeRedis.sendCommand(...route, [command, name, ...args], asBuffers);
}
