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

/** Fills `container` with the first `limit` of `items`, and a button that renders the rest. */
export function renderLimited(container, items, limit, renderItem) {
  container.replaceChildren(...items.slice(0, limit).map(renderItem));
  if (items.length <= limit) return;
  const button = createButton(`Show ${items.length - limit} more`, () => {
    button.replaceWith(...items.slice(limit).map(renderItem));
  });
  button.className = "show-more";
  container.append(button);
}
