// Key names and addresses are other people's text, so everything goes into the page as text nodes.
const SLOTS = 16384, POINTS = 120, PERIOD_MS = 1000;

const byId = id => document.getElementById(id);
const count = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
const bytes = n => n < 2 ** 30 ? `${count(n / 2 ** 20)} MiB` : `${(n / 2 ** 30).toFixed(1)} GiB`;
const some = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;
const colour = shard => `oklch(0.66 0.12 ${235 + shard * 137.5})`;
const nodesOf = cluster => cluster.shards.flatMap(shard => shard.nodes);
const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);

function element(tag, className, ...children) {
  const e = Object.assign(document.createElement(tag), { className });
  e.append(...children);
  return e;
}
const cell = (content, className = "") => element("td", className, content);
const number = text => cell(text, "n");

function fill(id, rows, whenEmpty) {
  const nothing = Object.assign(cell(whenEmpty, "faint"), { colSpan: 9 });
  byId(id).replaceChildren(...rows.length ? rows : [element("tr", "", nothing)]);
}

// Each chart's value comes from rise(field), a counter's growth across the cluster since the last look.
const charts = [
  { title: "Commands per second", format: brief, value: (rise, seconds) => rise("commands") / seconds },
  { title: "Hit ratio", format: percent, top: 1, value: rise => rise("hits") / (rise("hits") + rise("misses")) },
  { title: "Mean latency in the server", format: v => `${brief(v)} µs`, value: rise => rise("command_usec") / rise("commands") },
  { title: "Memory of all nodes", format: bytes, value: (_, __, nodes) => sum(nodes, n => n.memory) },
].map(chart => ({ ...chart, points: [] }));

function sample(before, now) {
  const earlier = new Map(nodesOf(before).map(n => [n.id, n]));
  // A node that was away, or has restarted, sits this look out.
  const steady = nodesOf(now).filter(n => earlier.get(n.id)?.commands > 0 && n.commands >= earlier.get(n.id).commands);
  const rise = field => sum(steady, n => n[field] - earlier.get(n.id)[field]);
  for (const chart of charts) {
    const value = chart.value(rise, (now.time_ms - before.time_ms) / 1000, nodesOf(now));
    chart.points = [...chart.points.slice(1 - POINTS), value];
  }
}

function shape(tag, attributes) {
  const e = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => e.setAttribute(name, value));
  return e;
}

function drawChart({ title, format, top, points }) {
  const known = points.map((y, x) => ({ x, y })).filter(p => Number.isFinite(p.y));
  const peak = Math.max(0, ...known.map(p => p.y)), latest = points.at(-1);
  const line = known.map(p => `${p.x},${100 - 92 * p.y / (top ?? (peak || 1))}`).join(" ");
  const svg = shape("svg", { viewBox: `0 0 ${Math.max(points.length - 1, 15)} 100`, preserveAspectRatio: "none" });
  if (known.length) {
    svg.append(shape("polygon", { points: `${known[0].x},100 ${line} ${known.at(-1).x},100` }), shape("polyline", { points: line }));
  }
  return element("div", "card", element("h2", "", title), element("small", "", known.length ? `peak ${format(peak)}` : ""),
    element("strong", "", Number.isFinite(latest) ? format(latest) : "–"), svg);
}

function drawSlots(shards) {
  byId("slots").replaceChildren(...shards.flatMap((shard, i) => shard.slots.map(({ first, last }) => {
    const block = element("div", shard.served ? "" : "unserved");
    block.title = `${first}-${last} on ${shard.nodes[0].addr}`;
    Object.assign(block.style, { left: `${100 * first / SLOTS}%`, width: `${100 * (last - first + 1) / SLOTS}%`, background: colour(i) });
    return block;
  })));
}

function shardRows(shard, i) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour(i);
  return shard.nodes.map((n, row) => {
    const figure = text => number(n.state === "down" ? "" : text);
    return element("tr", row ? "more" : "",
      row ? cell("") : element("td", "", swatch, `${count(shard.slot_count)} slots`),
      cell(n.zone ? `${n.addr} (${n.zone})` : n.addr), cell(n.role),
      cell(n.state, { online: "good", down: "bad" }[n.state] ?? "warn"),
      cell(row ? "" : shard.witness || "none", shard.witness ? "" : "faint"),
      figure(n.role === "replica" && n.state === "online" ? `${count(n.lag)} entries` : ""), figure(count(n.keys)),
      figure(bytes(n.memory) + (n.maxmemory ? ` of ${bytes(n.maxmemory)}` : "")), figure(count(n.ops_per_sec)));
  });
}

function setState(text, className) {
  Object.assign(byId("state"), { textContent: text, className: `badge ${className}` });
}

function draw(cluster) {
  const { shards, warnings, slots_served: served } = cluster;
  const keys = sum(shards, shard => shard.nodes[0].keys);
  byId("summary").textContent = [
    some(shards.length, "shard"), some(nodesOf(cluster).length, "node"),
    cluster.hosts && some(cluster.hosts, "host"), cluster.zones && some(cluster.zones, "zone"), some(keys, "key"),
  ].filter(Boolean).join(" · ");
  if (served < SLOTS) setState(`${count(SLOTS - served)} slots not served`, "bad");
  else if (warnings.length) setState("Serving, with warnings", "warn");
  else setState("Healthy", "good");
  byId("warnings").replaceChildren(...warnings.map(text => element("li", "", text)));
  byId("charts").replaceChildren(...charts.map(drawChart));
  drawSlots(shards);
  fill("shards", shards.flatMap(shardRows), "");
  fill("hot", cluster.hot_keys.map(k => element("tr", "",
    cell(k.database ? `${k.key} (database ${k.database})` : k.key, "key"), cell(shards.find(shard => shard.id === k.shard)?.nodes[0].addr ?? ""),
    number(count(k.reads_per_sec)), number(count(k.writes_per_sec)), number(percent(k.share)))), "No key is hot.");
  fill("events", cluster.events.slice(0, 12).map(e => element("tr", "",
    cell(new Date(e.time_ms).toLocaleTimeString()), cell(e.kind), cell(e.from), cell(e.to), number(count(e.slots)))),
    "None since this node started.");
}

async function poll(before) {
  let now = before;
  try {
    // Not a relative URL: fetch refuses one if the page's own holds a login.
    const response = await fetch(location.origin + location.pathname.replace(/[^/]*$/, "api/cluster"), { signal: AbortSignal.timeout(5000) });
    if (!response.ok) throw new Error(response.statusText);
    now = await response.json();
    sample(before ?? now, now);
    draw(now);
  } catch (error) {
    setState(`This node does not answer (${error.message})`, "bad");
  }
  setTimeout(poll, PERIOD_MS, now);
}
poll();
