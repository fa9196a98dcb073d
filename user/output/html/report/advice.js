/** The findings that end the report. */
import { element, fill, find, printable } from "../dom.js";

/** @import { Json } from "./data.js" */

/** @param {Json[]} findings */
export function showAdvice(findings) {
  const lines = findings.map(({ code, message }) =>
    element("p", element("b", `${code}: `), printable(message)),
  );
  if (lines.length) fill(find("#advice"), [element("h2", "Advice"), ...lines]);
}
