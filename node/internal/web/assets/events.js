// Draws the event log.
import { cell, fill, row } from "./dom.js";
import { dateTime } from "./format.js";

/** @type {Record<string, string>} */
const KIND_CLASS = {
  "data-lost": "bad", "slots-unserved": "bad", "node-down": "warn", "cut-off": "warn", "quorum-lost": "warn", failover: "warn",
  "node-up": "good", "slots-served": "good",
};

/** @param {LogEntry[]} log oldest first */
export function drawEvents(log) {
  const rows = log.toReversed().map(e =>
    row(`${e.time} ${e.kind} ${e.node}`, cell(dateTime(Date.parse(e.time)), "faint"), cell(e.kind, `kind ${KIND_CLASS[e.kind] ?? ""}`),
      cell(e.node), cell(e.detail, "text wide")));
  fill("events", rows, "Nothing has happened yet.");
}
