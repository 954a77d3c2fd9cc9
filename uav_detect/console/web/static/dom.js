// Building elements. Strings always become text nodes, never markup.

export const selectElement = (selector) => document.querySelector(selector);

function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const createHtml = (tag, attributes = {}, ...children) =>
  fillElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes = {}, ...children) =>
  fillElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const renderedKeys = new WeakMap();

/** Replace the children only if `key` has changed, so that a button stays under a finger. */
export function renderIfChanged(parent, key, createChildren) {
  const text = JSON.stringify(key);
  if (renderedKeys.get(parent) === text) return;
  renderedKeys.set(parent, text);
  parent.replaceChildren();
  fillElement(parent, {}, [createChildren()]);
}

/** Set a select's [value, text] options, and keep its selection. */
export function setOptions(element, options) {
  const value = element.length ? element.value : null;
  renderIfChanged(element, options, () => options.map(([key, text]) => new Option(text, key, false, key === value)));
}

let toastTimer;

export function showToast(text, isError = false) {
  const toast = selectElement("#toast");
  (selectElement("dialog[open]") ?? document.body).append(toast); // a modal dialog covers all else
  Object.assign(toast, { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), isError ? 8000 : 2000);
}
