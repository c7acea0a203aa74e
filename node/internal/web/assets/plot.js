// What all charts have in common. uPlot draws them.

/**
 * A canvas cannot take a colour from the style sheet by itself.
 * @param {string} name of a variable there
 */
export function colour(name) {
  return () => {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    const resolved = getComputedStyle(probe).color;
    probe.remove();
    return resolved;
  };
}

/** @type {uPlot.Axis} */
export const AXIS = {
  stroke: colour("faint"), font: "11px system-ui, sans-serif", gap: 3, ticks: { show: false }, grid: { stroke: colour("line"), width: 1 },
};

/**
 * Makes an empty chart that stays as wide as its holder.
 * @type {(holder: HTMLElement, options: Omit<uPlot.Options, "width">) => uPlot}
 */
export function plot(holder, options) {
  const chart = new uPlot({ width: holder.clientWidth, legend: { show: false }, ...options }, [[], []], holder);
  new ResizeObserver(() => chart.setSize({ width: holder.clientWidth, height: options.height })).observe(holder);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
  return chart;
}
