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
export function getOrLoad(client: Client, key: string, ttlMs: number, load: Loader): Promise<string | null>;
/**
 * Is getOrLoad for values that are not text.
 *
 * @param {Client} client
 * @param {string} key
 * @param {number} ttlMs
 * @param {Loader} load
 * @returns {Promise<Buffer | null>}
 */
export function getOrLoadBuffer(client: Client, key: string, ttlMs: number, load: Loader): Promise<Buffer | null>;
/**
 * A client or a cluster, of ioredis or node-redis.
 */
export type Client = {
    sendCommand(...args: never[]): unknown;
};
export type Loaded = string | Buffer | null | undefined;
export type Loader = () => Loaded | PromiseLike<Loaded>;
