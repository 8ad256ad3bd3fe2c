import { getSeriesColor } from "./charts.js";
import {
  createBadge, createBar, createElement, createName, createRow, createWideRow, getById, renderChildren,
} from "./dom.js";
import { formatCount, formatDuration, formatLag, formatPercent, formatQuantity, getLag, isLagInBytes } from "./format.js";

const isOutage = ({ state }) => state === "down" || state === "partial";

function createStateBadge(state) {
  const [text, severity] = {
    up: ["up", "ok"],
    standby: ["standby", "neutral"],
    partial: ["partly down", "error"],
    down: ["down", "error"],
    unknown: ["not connected", "neutral"],
  }[state];
  return createBadge(text, severity);
}

function renderDescriptionList(id, pairs) {
  renderChildren(id, ...pairs.flatMap(([name, value]) => [createElement("dt", "", name), createElement("dd", "", value)]));
}

function renderSource({ sources, totals }) {
  getById("source").classList.toggle("down", isOutage(sources));
  renderChildren("source-state", createStateBadge(sources.state));
  renderChildren("read-rate", formatCount(sources.records_per_second));
  renderChildren("source-brokers", createName(sources.brokers));
  renderDescriptionList("source-totals", [
    ["Readers", String(sources.readers)],
    [isLagInBytes(sources) ? "Files" : "Partitions", String(totals.partition_count)],
    [isLagInBytes(sources) ? "Lag in bytes" : "Lag", formatLag(getLag(sources), sources.lag_known)],
    ["Read", formatCount(sources.total.read.records)],
  ]);
}

// createStepRows puts the pattern of a topics entry above its first step.
function createStepRows(step, index, steps) {
  const isFirstOfEntry = step.topic_match && step.topic_match !== steps[index - 1]?.topic_match;
  const row = createRow("td", [
    `${step.position.replace(/^topics /, "")} ${step.name}`,
    step.seen ? formatPercent(step.matched / step.seen) : "–",
    formatCount(step.dropped - step.failed),
    createElement("span", step.failed ? "warning" : "", formatCount(step.failed)),
    step.seconds ? formatDuration(step.seconds / step.seen) : "–",
  ], "step");
  return [
    isFirstOfEntry && createWideRow(5, "entry", createElement("span", "muted", "topics "), createName(step.topic_match)),
    row,
    step.fields && createWideRow(5, "fields", createName(step.fields.join(", "))),
  ].filter(Boolean);
}

function renderSteps({ steps, routes, queues }) {
  renderChildren("workers", formatQuantity(queues.workers, "worker"));
  const header = steps.length
    ? createRow("th", ["", "matched", "filtered", "failed", "per record"])
    : createRow("th", ["No steps: records are copied unchanged."]);
  renderChildren("step-rows", header, ...steps.flatMap(createStepRows));
  getById("route-rows").hidden = routes.length === 0;
  renderChildren("route-rows", createRow("th", ["Routes", "records"]), ...routes.map(({ to, matched }, index) =>
    createRow("td", [createName(`${index + 1} → ${to || "(dropped)"}`), formatCount(matched)])));
}

function renderProducers({ queues, sinks: { producers, destinations } }) {
  const maxPoolSize = destinations.reduce((sum, destination) => sum + destination.max_producers, 0);
  renderChildren("pool-size", `${producers.length}${maxPoolSize > producers.length ? ` of up to ${maxPoolSize}` : ""}`);
  const hasSeveral = destinations.length > 1;
  const rows = producers.flatMap(({ destination, number, records_per_second: rate }, index) => {
    const { fill } = queues.producers[index];
    const color = getSeriesColor(hasSeveral ? destinations.findIndex(({ name }) => name === destination) : index);
    const row = createRow("td", [String(number), createBar(fill, color), `${Math.round(100 * fill)}%`, formatCount(rate)]);
    return hasSeveral && number === 0 ? [createWideRow(4, "group", createName(destination)), row] : [row];
  });
  renderChildren("producer-rows", createRow("th", ["", "queue", "", "records/s"]), ...rows);
}

function createDestinationItem({ name, group, where, state, active, problem, records_per_second: rate }) {
  return createElement("li", "",
    createElement("div", "", createName(group ? `${group}: ${name}` : name)),
    createElement("div", "spread",
      createStateBadge(state === "up" && !active ? "standby" : state), `${formatCount(rate)} records/s`),
    createElement("div", "muted small", createName(state === "down" && problem ? problem : where)));
}

function renderDestinations({ routes, sources: { total }, sinks }) {
  const { destinations } = sinks;
  const isSingle = routes.length === 0 && destinations.length === 1;
  const downCount = destinations.filter(isOutage).length;
  getById("destination").classList.toggle("down", downCount > 0);
  const downBadge = downCount ? createBadge(`${downCount} of ${destinations.length} down`, "error") : "";
  renderChildren("destination-state", isSingle ? createStateBadge(destinations[0].state) : downBadge);
  renderChildren("ack-rate", formatCount(sinks.records_per_second));
  renderChildren("destination-brokers", createName(isSingle ? destinations[0].where : ""));
  const downFirst = destinations.toSorted((a, b) => isOutage(b) - isOutage(a));
  renderChildren("destination-rows", ...(isSingle ? [] : downFirst.map(createDestinationItem)));
  renderDescriptionList("destination-totals", [
    ["Acknowledged", formatCount(total.acknowledged.records)],
    ["Filtered", formatCount(total.filtered.records)],
    ["Dead-lettered", formatCount(total.dead_lettered.records)],
    ["Skipped", formatCount(total.skipped.records)],
  ]);
}

export function renderPipeline(summary) {
  renderSource(summary);
  renderSteps(summary);
  renderProducers(summary);
  renderDestinations(summary);
  for (const [id, stage] of Object.entries({ source: "source", steps: "steps", pool: "destination" })) {
    getById(id).classList.toggle("bottleneck", summary.bottleneck.stage === stage);
  }
}
