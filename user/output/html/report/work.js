/** Work per joule. Each line repeats how its amount was understood. */
import { element, fill, find, printable } from "../dom.js";
import { counted, joules, significant } from "../figures.js";

/** @import { Json } from "./data.js" */

/** @param {Json} work */
function workLine({
  pattern,
  unit,
  total: amount,
  calls,
  energy_j: energyJ,
  unknown_because: because,
  ...ratio
}) {
  const subject = element("span.name", pattern === null ? "the whole run" : printable(pattern));
  if (because) return element("p", subject, `: unknown, because ${because}.`);
  const high =
    ratio.per_joule_high === null ? "any" : significant(ratio.per_joule_high, 4, Math.ceil);
  return element(
    "p",
    subject,
    ": ",
    element("b", `${significant(ratio.per_joule, 4)} ${printable(unit)}/J`),
    ratio.per_joule_low !== ratio.per_joule_high &&
      ` (95%: ${significant(ratio.per_joule_low, 4, Math.floor)} to ${high})`,
    element(
      "span.note",
      ` from ${significant(amount, 4)} ${printable(unit)} `,
      pattern === null
        ? `for ${joules(energyJ)} on the sensors that it used, idle time included`
        : `in ${counted(calls, "call")}, for ${joules(energyJ)}`,
    ),
  );
}

/** @param {Json[]} works */
export function showWork(works) {
  if (works.length) fill(find("#work"), [element("h2", "Work per joule"), ...works.map(workLine)]);
}
