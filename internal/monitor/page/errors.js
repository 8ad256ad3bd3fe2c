import { createElement, renderChildren } from "./dom.js";
import { formatQuantity, formatTime } from "./format.js";

function createErrorItem({ time, level, message, details, count, records }) {
  const occurrences = count > 1 ? `logged ${formatQuantity(count, "time")}` : "";
  const total = records ? formatQuantity(records, "record") : occurrences;
  return createElement("li", "",
    createElement("b", level === "warn" ? "warning" : "error", message),
    createElement("div", "muted small", total && `${total} · `, count > 1 ? "latest on " : "", formatTime(time)),
    createElement("div", "details", details));
}

export function renderErrors(errors) {
  renderChildren("errors", ...(errors.length ? errors.map(createErrorItem) : [createElement("li", "muted", "None.")]));
}
