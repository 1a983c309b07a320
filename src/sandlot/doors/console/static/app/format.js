// Formats numbers, times and names for display.

const HIDDEN = /[\0-\x08\x0a-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

/** Escapes the characters that could hide or reorder text. @param {string} text */
export const visible = (text) =>
  text.replace(HIDDEN, (found) =>
    found === "\n" ? " ↵ " : `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, count)) / 10));
  const amount = count / 1024 ** power;
  return `${+amount.toFixed(amount < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} count */
export const mebibytes = (count) => bytes(count * 2 ** 20);

/** @param {number} seconds */
export function span(seconds) {
  const whole = Math.floor(Math.max(0, seconds));
  /** @param {number} size @param {number} within */
  const count = (size, within) => Math.floor(whole / size) % within;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${count(60, 60)}m ${count(1, 60)}s`;
  if (whole < 86400) return `${count(3600, 24)}h ${count(60, 60)}m`;
  return `${count(86400, Infinity)}d ${count(3600, 24)}h`;
}

/** @param {number} seconds */
export const duration = (seconds) =>
  seconds < 1 ? `${Math.round(seconds * 1000)} ms` : seconds < 10 ? `${seconds.toFixed(1)}s` : span(seconds);

/** @param {number} amount */
export const dollars = (amount) =>
  `$${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: amount < 1 ? 4 : 2 })}`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
/** Tolerates invalid dates, since a sandbox can give a file any time. @param {Intl.DateTimeFormat} format */
const lenient = (format) => (/** @type {string | number} */ at) =>
  isNaN(+new Date(at)) ? String(at) : format.format(new Date(at));
export const [clock, moment] = [lenient(CLOCK), lenient(MOMENT)];

/** @param {string} name Such as `out_of_memory`. */
export const inWords = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[_.]/g, " ");

/** What people call a sandbox or a snapshot. @param {{id: string, name: string | null}} item */
export const nameOf = ({ id, name }) => visible(name ?? id);

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string | string[]} cmd */
export function commandLine(cmd) {
  /** @param {string} word */
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return visible((typeof cmd === "string" ? cmd : cmd.map(quoted).join(" ")).slice(0, 4000));
}

/** @param {Api.Resources} resources */
export const sizes = ({ cpus, memory_mib, disk_mib, reserved }) =>
  `${counted(cpus, "CPU")} · ${mebibytes(memory_mib)} memory${reserved ? ", reserved" : ""} · ${mebibytes(disk_mib)} disk`;

/** The load between two readings, in CPUs. @param {Api.Metrics} before @param {Api.Metrics} after */
export function cpuLoad(before, after) {
  const seconds = (Date.parse(after.at) - Date.parse(before.at)) / 1000;
  return seconds > 0 ? Math.max(0, after.cpu_seconds - before.cpu_seconds) / seconds : 0;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;
