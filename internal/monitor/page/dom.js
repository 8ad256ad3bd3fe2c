export const getById = id => document.getElementById(id);

// createElement appends string children as text nodes, so data from the relay is never parsed as HTML.
export function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

// createName lets a long topic, path or address wrap after its separators.
export function createName(text, className = "") {
  const parts = text.split(/(?<=[._/,])/).flatMap(part => [part, document.createElement("wbr")]);
  return createElement("span", `name ${className}`, ...parts.slice(0, -1));
}

export function createRow(cellTag, cells, className = "") {
  return createElement("tr", className, ...cells.map(cell => createElement(cellTag, "", cell)));
}

// createWideRow gives text the width of a whole table, so that the numeric columns do not narrow it.
export function createWideRow(columnCount, className, ...children) {
  const cell = Object.assign(createElement("td", "", ...children), { colSpan: columnCount });
  return createElement("tr", className, cell);
}

export function createBar(fraction, color = "") {
  const fill = createElement("div", "");
  fill.style.width = `${(100 * fraction).toFixed(1)}%`;
  fill.style.background = color;
  return createElement("div", "bar", fill);
}

export const createBadge = (text, severity) => createElement("span", `badge ${severity}`, text);

// patchNode changes only what differs, because replacing a node clears the text selection.
function patchNode(node, replacement) {
  if (node.nodeName !== replacement.nodeName) {
    node.replaceWith(replacement);
  } else if (node instanceof Text) {
    if (node.data !== replacement.data) {
      node.data = replacement.data;
    }
  } else if (!node.isEqualNode(replacement)) {
    node.className = replacement.className;
    node.style.cssText = replacement.style.cssText; // the content security policy rejects the style attribute
    if (node instanceof HTMLTableCellElement) {
      node.colSpan = replacement.colSpan;
    }
    patchChildren(node, [...replacement.childNodes]);
  }
}

function patchChildren(parent, replacements) {
  const nodes = [...parent.childNodes];
  nodes.slice(replacements.length).forEach(node => node.remove());
  replacements.forEach((child, index) => (nodes[index] ? patchNode(nodes[index], child) : parent.append(child)));
}

// renderChildren updates the element with this id. It leaves a card alone while text in it is selected, since rows
// change their order and their numbers.
export function renderChildren(id, ...children) {
  const parent = getById(id);
  if (!parent.closest(".frozen")) {
    patchChildren(parent, [...createElement("div", "", ...children).childNodes]);
  }
}

document.addEventListener("selectionchange", () => {
  const selection = getSelection();
  for (const card of document.querySelectorAll(".card:not(.chart)")) {
    card.classList.toggle("frozen", !selection.isCollapsed && selection.containsNode(card, true));
  }
});
