import { createBar, createElement, createName, createRow, getById, renderChildren } from "./dom.js";
import { formatPercent } from "./format.js";

// From this ratio on no reason is shown, since every relay re-encodes a few batches, for example at startup.
const minForwardedRatio = 0.95;

function describeTopic({ eligible, ratio, description = "", advice = "" }) {
  if (!eligible) {
    return { state: "Not forwarded", description, advice };
  }
  if (ratio === undefined) {
    return { state: "Eligible", description: "No records have been counted yet." };
  }
  if (ratio >= minForwardedRatio) {
    return { state: "Forwarded", description: "Batches are written as they are, without being decoded." };
  }
  return { state: ratio > 0 ? "Partly forwarded" : "Eligible, but not forwarded", description, advice };
}

function createGroupItem(rows) {
  const { state, description, advice } = rows[0];
  const tableRows = rows.map(({ topic, ratio }) =>
    createRow("td", [createName(topic), createBar(ratio ?? 0), ratio === undefined ? "–" : formatPercent(ratio)]));
  return createElement("li", "",
    createElement("p", "", createElement("b", "", `${state}. `), description),
    advice ? createElement("p", "muted", advice) : "",
    createElement("table", "", ...tableRows));
}

// renderForwarding groups the topics by state and reason, so that each explanation appears once.
export function renderForwarding({ sources: { forwarding }, forwarding_count: topicCount }) {
  const rows = Object.keys(forwarding).sort()
    .map(topic => ({ topic, ratio: forwarding[topic].ratio, ...describeTopic(forwarding[topic]) }));
  const groups = Map.groupBy(rows, ({ state, description }) => state + description);
  const scope = rows.length < topicCount ? `, top ${rows.length} of ${topicCount} topics` : "";
  getById("forwarding-card").hidden = rows.length === 0;
  renderChildren("forwarding-note", `% of records since startup${scope}`);
  renderChildren("forwarding", ...groups.values().map(createGroupItem));
}
