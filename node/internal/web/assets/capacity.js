// Draws what fills the memory, and what more or less of it would do.
import { byId, cell, element, fill, number, row, show } from "./dom.js";
import { bytes, clock, count, duration, inDatabase, percent, some } from "./format.js";
import { AXIS, colour, plot } from "./plot.js";

const BIGGEST_SHOWN = 8;

/** @param {string[]} masters */
const leftOut = masters => (masters.length ? ` It leaves out ${masters.join(", ")}, which gave no answer.` : "");

/** @param {KeySample} sample */
export function drawKeys(sample) {
  /** @type {(name: HTMLElement, amount: Amount) => HTMLElement} */
  function amountRow(name, amount) {
    const bar = element("span", "bar");
    bar.style.setProperty("--share", percent(amount.bytes / (sample.bytes || 1)));
    return row(name.textContent, name, cell(bar), number(bytes(amount.bytes)), number(count(amount.keys)),
      number(percent(amount.no_ttl_bytes / (amount.bytes || 1))));
  }
  const rows = sample.prefixes.map(p => amountRow(cell(inDatabase(p.prefix || "(no prefix)", p.database), "key"), p));
  if (sample.other.keys > 0) rows.push(amountRow(cell("all others", "faint"), sample.other));
  fill("prefixes", rows, "There are no keys.");
  const withoutTTL = sample.bytes ? ` ${percent(sample.no_ttl_bytes / sample.bytes)} of the memory has no TTL.` : "";
  show("prefixes-note", `From a sample of ${some(sample.sampled, "key")} at ${clock(sample.time_ms)}.${withoutTTL}${leftOut(sample.missing)}`);

  const biggest = sample.biggest.slice(0, BIGGEST_SHOWN).map(k =>
    row(`${k.database} ${k.key}`, cell(inDatabase(k.key, k.database), "key"), cell(k.type), number(bytes(k.bytes)),
      number(k.ttl_ms < 0 ? "none" : duration(Math.ceil(k.ttl_ms / 1000)))));
  fill("biggest", biggest, "There are no keys.");
}

/** @param {string} why */
export function drawNoKeys(why) {
  fill("prefixes", [], why);
  fill("biggest", [], why);
  show("prefixes-note");
}

const curve = plot(byId("curve"), {
  height: 130,
  padding: [8, 14, 0, 0],
  cursor: { show: false },
  // The factors double, so their logarithms are evenly spaced.
  scales: { x: { time: false, range: [-1.3, 2.2] }, y: { range: [0, 1] } },
  axes: [
    { ...AXIS, size: 20, incrs: [1], space: 20, values: (_, marks) => marks.map(power => `${2 ** power}×`) },
    { ...AXIS, size: 44, incrs: [0.25], space: 10, values: (_, marks) => marks.map(mark => percent(mark)) },
  ],
  series: [{}, { stroke: colour("accent"), width: 2, points: { show: true, size: 7, fill: colour("accent") } }],
});

/** @param {Sizing} sizing */
export function drawSizing({ points, reads, unlimited, missing }) {
  curve.setData([points.map(p => Math.log2(p.factor)), points.map(p => p.hit_ratio)]);
  byId("curve").classList.toggle("empty", points.length === 0);
  const rows = points.map(p =>
    row(`${p.factor}`, cell(p.factor === 1 ? "1× (now)" : `${p.factor}×`), number(bytes(p.memory)), number(percent(p.hit_ratio))));
  fill("sizing", rows, "There is no forecast until keys are read.");
  const basis = unlimited ? " A master has no maxmemory, so what its keys take stands in for that." : "";
  show("sizing-note", (points.length ? `From ${some(reads, "read")}.${basis}` : "") + leftOut(missing));
}
