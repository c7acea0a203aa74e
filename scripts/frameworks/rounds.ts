// What the Node.js programs share. integration/frameworks_test.go describes their output.
import assert from "node:assert/strict";

export function setting(name: string): string {
  const value = process.env[name];
  assert.ok(value, `${name} is not set`);
  return value;
}

/** Plays rounds until SIGTERM. Any error but TIMEOUT ends the program. */
export async function repeat(play: (n: number) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  process.on("SIGTERM", () => stop.abort());
  for (let n = 1; !stop.signal.aborted; n++) {
    try {
      await play(n);
      console.log(`acknowledged ${n}`);
    } catch (error) {
      if (!(error instanceof Error && error.message.startsWith("TIMEOUT"))) throw error;
      console.log(`unknown ${n}: ${error.message}`);
    }
  }
}
