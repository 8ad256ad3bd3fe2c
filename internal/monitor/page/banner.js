import { createElement, getById, renderChildren } from "./dom.js";
import { formatTime } from "./format.js";

const maxDetailCount = 5;

function renderBanner(severity, state, advice, details) {
  getById("state").className = `badge ${severity}`;
  getById("banner").className = severity;
  renderChildren("state", state);
  renderChildren("advice", advice);
  const omittedCount = details.length - maxDetailCount;
  const lines = omittedCount > 0 ? [...details.slice(0, maxDetailCount), `and ${omittedCount} more: see readyz`] : details;
  renderChildren("problems", ...lines.map(line => createElement("li", "", line)));
}

function classifyState({ problems, bottleneck: { stage } }) {
  if (stage === "stuck") {
    return ["error", "Stuck"];
  }
  if (stage === "outage") {
    return ["error", "Outage"];
  }
  if (problems.length) {
    return ["warning", "Not ready"];
  }
  return {
    none: ["ok", "Ready"],
    unknown: ["neutral", "Measuring"],
    degraded: ["warning", "Degraded"],
    paused: ["warning", "Paused"],
  }[stage] ?? ["warning", "Behind"];
}

function renderReload({ state, error = "" }) {
  const heading = { failed: "Reload failed", pending: "Reload pending" }[state];
  getById("reload-card").hidden = !heading;
  renderChildren("reload-state", `${heading} `, createElement("span", "muted", "the previous settings are running"));
  renderChildren("reload-errors", ...error.split("\n").map(line => createElement("li", "", line)));
}

export function renderStatus(summary) {
  const { group, client, problems, reload, bottleneck: { stage, advice } } = summary;
  const [severity, state] = classifyState(summary);
  document.title = `${state} · ${group} · kafka-relay`;
  const identity = [
    `group ${group}`,
    `client ${client}`,
    reload.fingerprint && `fingerprint ${reload.fingerprint}`,
    reload.applied_at && `reloaded ${formatTime(reload.applied_at)}`,
  ];
  renderChildren("identity", identity.filter(Boolean).join(" · "));
  renderReload(reload);
  renderBanner(severity, state, advice, stage === "stuck" ? problems : []);
}

// renderUnreachable takes the time of the last successful refresh, which is undefined before the first.
export function renderUnreachable(error, refreshedAt) {
  const age = refreshedAt ? ` The data below is from ${formatTime(refreshedAt)}.` : "";
  document.title = "Unreachable · kafka-relay";
  renderBanner("error", "Unreachable", `This page cannot reach the relay, and keeps trying.${age}`, [error.message]);
}
