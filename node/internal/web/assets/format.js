// How figures and times are written.

export const count = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
export const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
export const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** @param {number} n */
export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; n >= 1000 && unit < units.length - 1; unit++) n /= 1024;
  return `${threeDigits(n)} ${units[unit]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 1e-3) return `${threeDigits(seconds * 1e6)} µs`;
  if (seconds < 1) return `${threeDigits(seconds * 1e3)} ms`;
  if (seconds < 120) return `${threeDigits(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

/** @type {(n: number, thing: string) => string} */
export const some = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;

/** @type {(name: string, database: number) => string} */
export const inDatabase = (name, database) => (database ? `${name} (database ${database})` : name);

// Sweden writes dates and times as ISO 8601 does, which nobody misreads. The zone is the browser's.
/** @type {(ms: number) => string} */
export const dateTime = ms => new Date(ms).toLocaleString("sv");
/** @type {(ms: number) => string} */
export const clock = ms => new Date(ms).toLocaleTimeString("sv");
