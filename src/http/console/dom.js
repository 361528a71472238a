// Building the page. Strings only ever become text nodes, and the page's policy forbids the rest.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const card = (title, ...children) => h("section", { class: "card" }, title && h("h2", {}, title), children);
export const dim = (...children) => h("p", { class: "dim" }, children);
export const badge = (tone, text = tone) => h("span", { class: `badge ${tone}` }, text);
export const code = (text) => h("code", {}, text);
export const pretty = (value) => h("pre", {}, JSON.stringify(value, null, 2));
export const count = (number) => number.toLocaleString(undefined, { maximumFractionDigits: 1 });
export const progress = (value, max) => h("progress", { value: max ? value : 1, max: max || 1, "aria-label": `${value} of ${max}` });

/** As the command line reads it: percent-encoded, after a slash, unless it is plain. */
export function keyOf({ event_class, event_type, match_key }) {
  const parts = [event_class, event_type, match_key];
  const special = /[^\p{L}\p{N}_.:,=@+-]/gu;
  const isPlain = !/^-|\//.test(event_class + event_type) && !parts.join("").replace(/[/%]/g, "").match(special);
  const encode = (text) => [...new TextEncoder().encode(text)].map((byte) => `%${byte.toString(16).toUpperCase().padStart(2, "0")}`).join("");
  return code(isPlain ? parts.join("/") : parts.map((part) => `/${part.replace(special, encode)}`).join(""));
}

export const field = (label, name, value, attributes = {}) =>
  h("label", {}, label, h("input", { name, value, spellcheck: "false", autocomplete: "off", ...attributes }));

export function table(heads, rows, empty) {
  if (!rows.length) return dim(empty);
  const head = h("tr", {}, heads.map((text) => h("th", { scope: "col" }, text)));
  const body = rows.map((cells) => h("tr", {}, cells.map((cell, n) => h("td", { "data-head": heads[n] }, cell))));
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/** In UTC, as in the service's own sentences. The local time is in the tooltip. */
export const clock = (instant) => new Date(instant).toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
export const time = (instant) =>
  instant && h("time", { datetime: instant, title: new Date(instant).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" }) }, clock(instant));

export const link = (page, query) => `#/${page}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

/** A form that opens `page` with its fields, trimmed, and with `kept`. */
export const searchWith = (page, kept) => (event) => {
  event.preventDefault();
  const fields = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
  location.hash = link(page, { ...kept, ...Object.fromEntries(fields) });
};

export function toast(text) {
  const element = document.getElementById("toast");
  element.textContent = text;
  setTimeout(() => element.textContent === text && element.replaceChildren(), 4000 + 60 * text.length);
}
