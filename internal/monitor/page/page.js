import { renderStatus, renderUnreachable } from "./banner.js";
import { drawCharts } from "./charts.js";
import { getById } from "./dom.js";
import { renderErrors } from "./errors.js";
import { renderForwarding } from "./forwarding.js";
import { renderSyncedGroups } from "./groups.js";
import { renderLag, renderPauses } from "./lag.js";
import { renderStepFindings } from "./paths.js";
import { renderPipeline } from "./pipeline.js";

const refreshIntervalMs = 1000;
const requestTimeoutMs = 5000;

// fetchJson rejects a response that lacks requiredKey, such as the error of a proxy.
async function fetchJson(path, requiredKey) {
  const response = await fetch(path, { signal: AbortSignal.timeout(requestTimeoutMs) });
  const body = response.ok ? await response.json() : null;
  if (!body?.[requiredKey]) {
    throw new Error(`${response.url} returned status ${response.status} without the relay's data`);
  }
  return body;
}

async function refreshPage() {
  const query = new URLSearchParams({ topic: getById("topic-filter").value.trim() });
  const [summary, history] = await Promise.all([fetchJson(`summary?${query}`, "bottleneck"), fetchJson("history", "time")]);
  renderStatus(summary);
  renderPauses(summary);
  renderPipeline(summary);
  renderLag(summary);
  renderErrors(summary.errors);
  renderStepFindings(summary.steps);
  renderSyncedGroups(summary);
  renderForwarding(summary);
  drawCharts(history);
}

function waitForIntervalOrInput() {
  const { promise, resolve } = Promise.withResolvers();
  setTimeout(resolve, refreshIntervalMs);
  getById("topic-filter").oninput = resolve;
  return promise;
}

let refreshedAt;
for (;; await waitForIntervalOrInput()) {
  if (document.hidden) {
    continue;
  }
  try {
    await refreshPage();
    refreshedAt = Date.now();
    document.body.classList.remove("stale");
  } catch (error) {
    document.body.classList.add("stale");
    renderUnreachable(error, refreshedAt);
  }
}
