/** The rest of the node: the rows' CPU and node energy, and how the sensors agree. */
import { element, fill, find, plainTable, printable } from "../dom.js";
import { UNKNOWN, counted, duration, fixed, joules, percent } from "../figures.js";

/** @import { Json } from "./data.js" */

const NODE_LINES = 200;

/** @type {(selector: string, title: string, columns: any[], items: Json[], note: string) => void} */
function showNodeTable(selector, title, columns, items, note) {
  if (!items.length) return;
  fill(find(selector), [
    element("h2", title),
    plainTable(columns, items.slice(0, NODE_LINES)),
    element("p.note", note),
    items.length > NODE_LINES &&
      element("p.note", `JSON has ${counted(items.length - NODE_LINES, "more row")}.`),
  ]);
}

/** @param {Json} energy */
const domainJoules = (energy) =>
  (energy.basis === "interpolated" ? "~" : "") + joules(energy.energy_j);

/** @param {Json[]} rows */
export function showSurroundings(rows) {
  showNodeTable(
    "#surroundings",
    "CPU and node energy meanwhile",
    [
      { heading: "Row", classes: ".text", cell: (row) => printable(row.key) },
      { heading: "Time", cell: (row) => duration(row.host_time_s) },
      { heading: "Overlap", cell: (row) => percent(row.overlapped_s / row.host_time_s, 0) },
      { heading: "CPU", cell: (row) => domainJoules(row.cpu) },
      { heading: "Node", cell: (row) => domainJoules(row.node) },
    ],
    rows.filter((row) => row.cpu?.energy_j != null || row.node?.energy_j != null),
    "All that the sockets or the node drew in that time. Rows that overlap each get it, and the " +
      "node's includes the CPUs' and the GPUs'. ~ is below the sensor's resolution.",
  );
}

/** @type {(value: number | null, doubt: number | null, decimals: number) => string} */
const doubted = (value, doubt, decimals) =>
  value == null ? UNKNOWN : `${fixed(value, decimals)} ±${fixed(doubt, decimals)}`;

/** @param {Json} check */
function referenceOf(check) {
  if (check.paired_by === "own_power") return "its own counter";
  return check.paired_by === "sum" ? "all GPUs" : printable(check.reference ?? UNKNOWN);
}

/** @param {Json[]} checks */
export function showCrossChecks(checks) {
  showNodeTable(
    "#cross-checks",
    "How the sensors agree",
    [
      { heading: "Host", classes: ".text", cell: (check) => printable(check.host) },
      {
        heading: "Reading",
        classes: ".text",
        cell: (check) => printable(check.sensor ?? `all of ${check.source}`),
      },
      { heading: "Reference", classes: ".text", cell: referenceOf },
      { heading: "Energy", cell: (check) => percent((check.ratio ?? NaN) - 1) },
      { heading: "Gain", cell: (check) => doubted(check.gain, check.gain_doubt, 3) },
      { heading: "Offset, W", cell: (check) => doubted(check.offset_w, check.offset_doubt_w, 0) },
      { heading: "Delay, s", cell: (check) => doubted(check.delay_s, check.delay_doubt_s, 2) },
      { heading: "Unknown since", classes: ".text", cell: (check) => check.unknown_because ?? "" },
    ],
    checks,
    "Energy is how far the reading lies above the reference. In watts, the reading is the gain " +
      "times the reference plus the offset, after the delay.",
  );
}
