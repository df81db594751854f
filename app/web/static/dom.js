// DOM construction. Strings among the children become text nodes, so users' text is never parsed as HTML.

export const getById = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createButton(text, onClick) {
  return createElement("button", { type: "button", onclick: () => onClick() }, text);
}

export function createTable(title, header, rows) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  const table = createElement("table", {}, createRow("th", header), ...rows.map((row) => createRow("td", row)));
  return createElement("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: title }, table);
}
