// Draws the last hour.
import { byId, element, update } from "./dom.js";
import { brief, bytes, clock, count, duration, percent } from "./format.js";
import { AXIS, colour, plot } from "./plot.js";

// The axis of time is never shorter than this.
const SHORTEST_MS = 120_000;
// A line breaks where two points are more than so many steps apart.
const GAP_STEPS = 2.5;
const STEP_MS = 5000;

const POWERS_OF_TWO = Array.from({ length: 50 }, (_, i) => 2 ** i);
const WHOLE_NUMBERS = Array.from({ length: 12 }, (_, i) => [1, 2, 5].map(n => n * 10 ** i)).flat();

/**
 * @typedef {object} Kind
 * @property {string} title
 * @property {keyof Point} field
 * @property {(value: number) => string} format
 * @property {number} leastTop where the axis ends if no value is higher
 * @property {number[]} [steps] the distances that the axis's marks may have
 */

/** @type {Kind[]} */
const KINDS = [
  { title: "Commands per second", field: "commands_per_sec", format: brief, leastTop: 2 },
  { title: "Hit ratio", field: "hit_ratio", format: percent, leastTop: 1 },
  { title: "99th percentile of latency, with commit", field: "p99_seconds", format: duration, leastTop: 1e-5 },
  { title: "Resident memory of all nodes", field: "memory", format: bytes, leastTop: 1024, steps: POWERS_OF_TWO },
  { title: "Keys", field: "keys", format: brief, leastTop: 2, steps: WHOLE_NUMBERS },
  { title: "Slots unserved", field: "slots_unserved", format: count, leastTop: 2, steps: WHOLE_NUMBERS },
];

/** @param {Kind} kind */
function makeChart(kind) {
  const reading = element("p", "reading");
  const holder = element("div", "");
  const card = byId("charts").appendChild(element("div", "card", element("h2", "", kind.title), reading, holder));
  card.id = `chart-${kind.field}`;

  /**
   * Shows the value under the pointer, or else the latest.
   * @param {uPlot} chart
   */
  function read({ cursor, data: [times, values] }) {
    const i = cursor.idx ?? times.length - 1;
    const value = values[i] ?? null;
    update(reading, [element("strong", "", value === null ? "–" : kind.format(value)), element("small", "", i < 0 ? "" : `at ${clock(times[i])}`)]);
  }

  return plot(holder, {
    height: 104,
    ms: 1,
    padding: [6, 14, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - SHORTEST_MS), last] },
      y: { range: (_, __, top) => [0, kind.field === "hit_ratio" ? 1 : Math.max(top * 1.05, kind.leastTop)] },
    },
    axes: [
      { ...AXIS, size: 20, space: 60, incrs: [1, 2, 5, 10, 15, 30].map(n => n * 60_000), values: (_, marks) => marks.map(ms => clock(ms).slice(0, 5)) },
      { ...AXIS, size: 56, space: 24, values: (_, marks) => marks.map(mark => kind.format(mark)), ...(kind.steps && { incrs: kind.steps }) },
    ],
    series: [{}, { stroke: colour("accent"), fill: colour("wash"), width: 1.5, points: { show: false, size: 4, fill: colour("accent"), filter: lonePoints } }],
    hooks: { setData: [read], setCursor: [read] },
  });
}

/**
 * A value between two gaps has no line, and gets a dot.
 * @param {uPlot} chart
 */
function lonePoints({ data: [, values] }) {
  const has = (/** @type {number} */ i) => typeof values[i] === "number";
  return [...values.keys()].filter(i => has(i) && !has(i - 1) && !has(i + 1));
}

const charts = KINDS.map(kind => ({ kind, chart: makeChart(kind) }));

/** @param {Point[]} points oldest first */
export function drawCharts(points) {
  const usualStep = Math.max(STEP_MS, points.map(p => p.span_ms).sort((a, b) => a - b)[(points.length - 1) >> 1] ?? 0);
  /** @type {Partial<Point>[]} */
  const withGaps = points.flatMap((p, i) => {
    const afterGap = i > 0 && p.time_ms - points[i - 1].time_ms > GAP_STEPS * usualStep;
    return afterGap ? [{ time_ms: p.time_ms - usualStep }, p] : [p];
  });
  for (const { kind, chart } of charts) {
    chart.setData([withGaps.map(p => p.time_ms ?? 0), withGaps.map(p => p[kind.field] ?? null)]);
  }
  byId("charts").dataset.points = `${points.length}`;
}
