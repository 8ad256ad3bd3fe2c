import {
  createBadge, createBar, createElement, createName, createRow, createWideRow, getById, renderChildren,
} from "./dom.js";
import { formatDuration, formatLag, formatQuantity, formatTime, getLag, isLagInBytes } from "./format.js";

// A full bar is at least this many records, and at least one second of reads, so that a small lag looks small.
const minFullBarRecords = 1000;

function createTopicRows(topic, fullBarRecords) {
  const { partitions, partition_count: partitionCount, lagging_count: laggingCount, paused_count: pausedCount } = topic;
  const heading = createElement("div", "spread",
    createElement("span", "",
      createName(topic.topic), " ",
      createElement("span", "muted small count", formatQuantity(partitionCount, "partition")), " ",
      pausedCount ? createBadge(`${pausedCount} paused`, "warning") : ""),
    createElement("b", "", formatLag(topic.lag, topic.unknown_count === 0)));
  const rows = partitions.map(partition => createRow("td", [
    partition.file ? createName(partition.file) : `partition ${partition.partition}`,
    createBar(getLag(partition) / fullBarRecords, partition.pause ? "var(--warning)" : ""),
    partition.pause ? "paused" : formatDuration(partition.lag_seconds),
    formatLag(getLag(partition), partition.lag_known),
  ], "partition"));
  if (laggingCount > partitions.length) {
    rows.push(createWideRow(4, "partition muted small", `and ${laggingCount - partitions.length} more with lag`));
  }
  return [createWideRow(4, "group", heading), ...rows];
}

export function renderLag({ sources, totals, topics, match_count: matchCount }) {
  const lags = topics.flatMap(topic => topic.partitions.map(partition => getLag(partition)));
  const fullBarRecords = Math.max(minFullBarRecords, sources.records_per_second, ...lags);
  const scope = topics.length < matchCount ? `top ${topics.length} of ` : "";
  const emptyText = totals.partition_count ? "No topic matches the filter." : "No partitions are assigned to this relay.";
  const unit = isLagInBytes(sources) ? "bytes" : "records";
  renderChildren("lag-unit", unit);
  renderChildren("lag-note", `${scope}${formatQuantity(matchCount, "topic")}`);
  renderChildren("lag-rows",
    createRow("th", topics.length ? ["", "", lags.length ? "age" : "", unit] : [emptyText]),
    ...topics.flatMap(topic => createTopicRows(topic, fullBarRecords)));
}

// createPauseItem names the record as skip_records and preview --at take it.
function createPauseItem(report) {
  const { topic, partition, file, lag_known: isLagKnown, pause } = report;
  const lag = `${formatLag(getLag(report), isLagKnown)}${isLagInBytes(report) ? " bytes" : ""}`;
  return createElement("li", "",
    createElement("div", "", createName(`${topic}/${partition}/${pause.offset}`, "record")),
    createElement("div", "", [file, pause.step, pause.cause].filter(Boolean).join(": ")),
    createElement("div", "muted small", `since ${formatTime(pause.since)} · lag ${lag}`));
}

export function renderPauses({ totals, bad_records: listed, bad_record_count: count, paused_by_setting: bySetting }) {
  const items = listed.map(createPauseItem);
  if (count > listed.length) {
    items.push(createElement("li", "muted", `and ${count - listed.length} more: see stats`));
  }
  if (bySetting) {
    items.push(createElement("li", "", createName(bySetting), createElement("div", "muted small", "paused: true in topics")));
  }
  getById("pause-card").hidden = items.length === 0;
  getById("pause-advice").hidden = count === 0;
  renderChildren("pause-note", formatQuantity(totals.paused_count, "partition"));
  renderChildren("pauses", ...items);
}
