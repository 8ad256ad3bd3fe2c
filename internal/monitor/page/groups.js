import { createBadge, createElement, createName, getById, renderChildren } from "./dom.js";
import { formatDuration, formatQuantity } from "./format.js";

const badgesByState = {
  pending: ["pending", "neutral"],
  synced: ["synced", "ok"],
  ahead: ["ahead on the destination", "neutral"],
  has_members: ["has members on the destination", "warning"],
  failing: ["failing", "error"],
};

function createGroupItem({ group, state, age_seconds: ageSeconds, problem }, commonProblem) {
  const showsProblem = state === "failing" && problem !== commonProblem;
  return createElement("li", "",
    createElement("div", "spread",
      createElement("span", "", createName(group), " ", createBadge(...badgesByState[state])),
      createElement("b", "", formatDuration(ageSeconds))),
    showsProblem ? createElement("div", "muted small", problem) : "");
}

export function renderSyncedGroups({ synced_groups: groups = [], synced_group_count: count, group_sync_problem: problem }) {
  const scope = groups.length < count ? `oldest ${groups.length} of ` : "";
  getById("group-card").hidden = count === 0 && !problem;
  renderChildren("group-note", `sync age, ${scope}${formatQuantity(count, "group")}`);
  renderChildren("groups",
    problem ? createElement("li", "", createElement("b", "error", "Failing. "), problem) : "",
    ...groups.map(group => createGroupItem(group, problem)));
}
