/** Where the ranks waited, and what their GPUs spent idle meanwhile. */
import { element, fill, find, plainTable, printable } from "../dom.js";
import { counted, duration, joules } from "../figures.js";

/** @import { Json } from "./data.js" */

const MPI_LINES = 200;

/** @param {Json[]} ranks */
export function showMpi(ranks) {
  if (!ranks.length) return;
  /** @type {Json[]} */
  const waits = ranks
    .flatMap((rank) => rank.waits.map((/** @type {Json} */ wait) => ({ ...rank, ...wait })))
    .sort((a, b) => b.idle_j - a.idle_j || b.time_s - a.time_s);
  const table = plainTable(
    [
      { heading: "Call", classes: ".text", cell: (wait) => printable(wait.call) },
      { heading: "Rank", cell: (wait) => String(wait.rank ?? "?") },
      { heading: "Job", classes: ".text", cell: (wait) => printable(wait.job) },
      { heading: "Host", classes: ".text", cell: (wait) => printable(wait.host) },
      { heading: "PID", cell: (wait) => String(wait.pid) },
      { heading: "Calls", cell: (wait) => String(wait.calls) },
      { heading: "In call", cell: (wait) => duration(wait.time_s) },
      { heading: "GPU idle", cell: (wait) => duration(wait.idle_s) },
      {
        heading: "Idle energy",
        meaning: "A part of the sensors' idle energy. Calls that wait on one GPU at once share it.",
        cell: (wait) => joules(wait.idle_j),
      },
    ],
    waits.slice(0, MPI_LINES),
  );
  fill(find("#mpi"), [
    element("h2", "Waiting in MPI"),
    table,
    waits.length > MPI_LINES &&
      element("p.note", `JSON and CSV have ${counted(waits.length - MPI_LINES, "more row")}.`),
  ]);
}
