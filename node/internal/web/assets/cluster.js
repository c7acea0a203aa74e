// Draws the cluster as it is now: slots, nodes, hot keys and databases.
import { cell, element, fill, number, row, show } from "./dom.js";
import { bytes, count, inDatabase, percent, some } from "./format.js";

export const SLOTS = 16384;

// These differ for the colour-blind too. Each shard's name stands on its colour, so nothing rests on that alone.
const PALETTE = ["#6db3e8", "#f0b13c", "#b79ce0", "#5fc9b8", "#e6df6e", "#e39bc0"];
/** @type {Map<string, string>} */
const colours = new Map();

/**
 * Gives each new shard a free colour by its id, so that it has the same after a move, a failover or a reload.
 * @param {Shard[]} shards
 */
function assignColours(shards) {
  const ids = shards.filter(shard => shard.slot_count > 0).map(shard => shard.id).sort();
  for (const id of ids.filter(id => !colours.has(id))) {
    const first = parseInt(id.slice(0, 6), 16) % PALETTE.length;
    const choices = [...PALETTE.slice(first), ...PALETTE.slice(0, first)];
    const taken = ids.map(other => colours.get(other));
    colours.set(id, choices.find(colour => !taken.includes(colour)) ?? choices[0]);
  }
}

/** @type {(id: string) => HTMLElement} */
function shardName(id) {
  const name = element("span", "shard", id.slice(0, 6));
  name.style.backgroundColor = colours.get(id) ?? "";
  return name;
}

/** @param {Shard} shard */
function slotBlocks(shard) {
  return shard.slots.map(({ first, last }) => {
    const name = shard.id.slice(0, 6);
    const block = element("div", shard.served ? "" : "unserved", shard.served ? name : `${name} unserved`);
    block.dataset.key = `${shard.id} ${first}`;
    block.title = `${first}-${last} on ${shard.nodes[0].addr}`;
    block.style.left = `${(100 * first) / SLOTS}%`;
    block.style.width = `${(100 * (last - first + 1)) / SLOTS}%`;
    block.style.backgroundColor = colours.get(shard.id) ?? "";
    return block;
  });
}

/** @param {ClusterNode} node */
function usedMemory({ used_memory: used, maxmemory }) {
  const text = used === undefined ? "?" : bytes(used); // an older build does not say
  return maxmemory ? `${text} of ${bytes(maxmemory)}` : text;
}

/** @type {Record<string, string>} */
const STATE_CLASS = { online: "good", down: "bad", unknown: "faint" };

/** @type {(shard: Shard, stale: boolean) => HTMLElement[]} */
function nodeRows(shard, stale) {
  return shard.nodes.map((n, i) => {
    const leads = i === 0;
    const state = stale ? "unknown" : n.state;
    const figure = (/** @type {string} */ text) => number(n.state === "down" ? "" : text);
    const tr = row(
      n.id,
      leads ? element("td", "wide", shardName(shard.id), ` ${some(shard.slot_count, "slot")}`) : cell(""),
      cell(n.zone ? `${n.addr} (${n.zone})` : n.addr, "name"),
      cell(n.spare ? "spare" : n.role),
      cell(state, `state ${STATE_CLASS[state] ?? "warn"}`),
      cell(leads ? shard.witness || "none" : "", shard.witness ? "labelled" : "labelled faint"),
      figure(n.role === "replica" && n.state === "online" ? count(n.lag) : ""),
      figure(count(n.keys)),
      figure(usedMemory(n)),
      figure(bytes(n.memory)),
      figure(count(n.ops_per_sec)),
    );
    tr.className = leads ? "" : "more";
    return tr;
  });
}

/** @type {(cluster: Cluster, stale: boolean) => void} */
export function drawCluster({ shards, hosts, zones, databases, hot_keys: hotKeys }, stale) {
  assignColours(shards);
  const owners = shards.filter(shard => shard.slot_count > 0);
  const keys = owners.reduce((sum, shard) => sum + shard.nodes[0].keys, 0);
  const summary = [
    some(owners.length, "shard"),
    some(shards.flatMap(shard => shard.nodes).length, "node"),
    hosts && some(hosts, "host"),
    zones && some(zones, "zone"),
    some(keys, "key"),
  ];
  show("summary", summary.filter(Boolean).join(" · "));
  show("slots", ...shards.flatMap(slotBlocks));
  fill("nodes", shards.flatMap(shard => nodeRows(shard, stale)));

  const hotRows = hotKeys.map(k =>
    row(`${k.database} ${k.key}`, cell(inDatabase(k.key, k.database), "key"), cell(shardName(k.shard)),
      number(count(k.reads_per_sec)), number(count(k.writes_per_sec)), number(percent(k.share)), cell(k.hot_by.join(", "))));
  fill("hot", hotRows, "No key is hot.");

  const inFirst = databases.reduce((left, d) => left - d.keys, keys);
  fill("databases", [
    row("0", cell("0"), cell("all shards", "faint"), number(""), number(count(Math.max(inFirst, 0)))),
    ...databases.map(d =>
      row(`${d.database}`, cell(`${d.database}`), cell(shardName(d.shard)), number(`${d.slot}`), number(count(d.keys)))),
  ]);
}
