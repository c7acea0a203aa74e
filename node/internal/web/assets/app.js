// Asks the node for news, and says how the cluster is, or that the page no longer knows.
import { drawKeys, drawNoKeys, drawSizing } from "./capacity.js";
import { drawCharts } from "./charts.js";
import { drawCluster, SLOTS } from "./cluster.js";
import { byId, element, show } from "./dom.js";
import { drawEvents } from "./events.js";
import { dateTime, duration, some } from "./format.js";

const SECOND = 1000;
// The figures count as stale when a request fails, or none has been answered for so long.
const STALE_AFTER = 4 * SECOND;
const TIMEOUT = 8 * SECOND;
// A loss of data stays at the top for so long.
const LOSS_SHOWN_FOR = 3600 * SECOND;
const LOSSES_SHOWN = 3;

/** @type {{ cluster?: Cluster, log: LogEntry[], logTag: string, heardAt: number, failure: string }} */
const known = { log: [], logTag: "", heardAt: Date.now(), failure: "" };

class Refusal extends Error {
  /** @param {number} status @param {string} text */
  constructor(status, text) {
    super(text.trim());
    this.status = status;
  }
}

/** @type {(name: string, headers?: Record<string, string>) => Promise<Response>} */
async function ask(name, headers = {}) {
  // Not a relative URL: fetch refuses one if the page's own holds a login.
  const url = location.origin + location.pathname.replace(/[^/]*$/, `api/${name}`);
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT) });
  if (response.status >= 400) throw new Refusal(response.status, await response.text());
  return response;
}

/** @param {unknown} error */
function explain(error) {
  if (!(error instanceof Refusal)) return "does not answer";
  return error.status === 401 ? "no longer accepts your login" : `answers with HTTP status ${error.status}`;
}

/** @type {(text: string, className: string) => void} */
function setState(text, className) {
  show("state", text);
  byId("state").className = `badge ${className}`;
}

function drawState() {
  const { cluster, log, heardAt, failure } = known;
  const age = Date.now() - heardAt;
  const stale = failure !== "" || age > STALE_AFTER;
  document.body.classList.toggle("stale", stale);
  if (stale) {
    const node = cluster?.shards.flatMap(shard => shard.nodes).find(n => n.id === cluster.seen_by);
    const since = cluster ? `These figures are stale: they are from ${dateTime(heardAt)}, ${duration(Math.ceil(age / SECOND))} ago.` : "There are no figures yet.";
    const server = `The node that serves this page${node ? `, ${node.addr},` : ""}`;
    show("stale", element("strong", "", since), ` ${server} ${failure || "does not answer"}. The rest of the cluster may be fine.`);
    setState("Stale", "bad");
  } else {
    show("stale");
  }
  if (!cluster) return;
  drawCluster(cluster, stale);

  const losses = log.filter(e => e.kind === "data-lost" && cluster.time_ms - Date.parse(e.time) < LOSS_SHOWN_FOR);
  show("warnings",
    ...losses.slice(-LOSSES_SHOWN).map(e => element("li", "bad", `Data was lost at ${dateTime(Date.parse(e.time))}: ${e.node} ${e.detail}.`)),
    ...cluster.warnings.map(text => element("li", "", text)));
  if (stale) return;
  if (cluster.slots_served < SLOTS) setState(`${some(SLOTS - cluster.slots_served, "slot")} not served`, "bad");
  else if (losses.length) setState("Serving, after a loss of data", "bad");
  else if (cluster.warnings.length) setState("Serving, with warnings", "warn");
  else setState("Healthy", "good");
}

// The state goes by both replies, so it never says "Healthy" before it has seen the log.
async function refreshState() {
  try {
    /** @type {Cluster} */
    const cluster = await (await ask("cluster")).json();
    const events = await ask("events", { "If-None-Match": known.logTag });
    if (events.ok) {
      known.log = await events.json();
      known.logTag = events.headers.get("ETag") ?? "";
      drawEvents(known.log);
    }
    Object.assign(known, { cluster, heardAt: Date.now(), failure: "" });
  } catch (error) {
    known.failure = explain(error);
  }
  drawState();
}

async function refreshKeys() {
  try {
    drawKeys(await (await ask("keys")).json());
  } catch (error) {
    if (!(error instanceof Refusal && error.status === 403)) throw error;
    drawNoKeys(error.message);
  }
}

/**
 * Runs a job now, and again after each pause. One that fails is tried sooner; the state says why it has.
 * @type {(pause: number, job: () => Promise<void>) => Promise<void>}
 */
async function keep(pause, job) {
  const succeeded = await job().then(() => true, error => console.warn(error));
  setTimeout(keep, succeeded ? pause : Math.min(pause, 2 * SECOND), pause, job);
}

keep(SECOND, refreshState);
keep(2.5 * SECOND, async () => drawCharts((await (await ask("charts")).json()).points));
keep(5 * SECOND, async () => drawSizing(await (await ask("sizing")).json()));
keep(15 * SECOND, refreshKeys);
// A node that hangs makes no request fail. A hidden page is not judged, since its timers are slowed.
setInterval(() => document.hidden || drawState(), SECOND);
