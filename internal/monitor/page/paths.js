import { createElement, getById, renderChildren } from "./dom.js";

// renderStepFindings lists each step's unmatched paths, never-true condition, unknown fields and table reload error.
// The card is hidden while there are none.
export function renderStepFindings(steps) {
  const items = steps.flatMap(step =>
    [
      ["never matched", step.unmatched_paths],
      ["never ran", step.when_never_true && ["its when condition has never been true"]],
      ["removed unknown fields", step.unknown_fields],
      ["cannot reload its table", step.table?.reload_error && [step.table.reload_error]],
    ].filter(([, details]) => details?.length).map(([finding, details]) => {
      const heading = createElement("b", "warning", `${step.position} ${step.name} ${finding}: `);
      return createElement("li", "", heading, details.join(", "));
    }));
  getById("path-card").hidden = items.length === 0;
  renderChildren("paths", ...items);
}
