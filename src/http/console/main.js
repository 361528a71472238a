// Choosing the page from the address, and keeping it up to date.

import { activity } from "./activity.js";
import { call } from "./api.js";
import { deadLetters } from "./dead-letters.js";
import { closeDialog, raise, signIn } from "./dialogs.js";
import { clock, dim, h, searchWith } from "./dom.js";
import { activities, definitions } from "./lists.js";
import { overview } from "./overview.js";

const PAGES = new Map(Object.entries({ "": overview, activities, activity, definitions, "dead-letters": deadLetters }));
const [main, alert, search, signOut, readOnly] =
  ["main", "#alert", "#search", "#sign-out", "#read-only"].map((selector) => document.querySelector(selector));
/** How far each entry of the tab's history was scrolled when it was left. */
const scrolled = new Map();
let current;

/** Replaces the content, and keeps the focus and the open details where they were. */
function redraw(container, content) {
  const keys = (selector) => new Set([...container.querySelectorAll(selector)].map((element) => element.dataset.key));
  const [open, focused] = [keys("details[open]"), keys("[data-key]:focus-within")];
  container.replaceChildren(...h("div", {}, content).childNodes);
  for (const element of container.querySelectorAll("[data-key]")) {
    if (open.has(element.dataset.key)) element.open = true;
    if (focused.has(element.dataset.key)) (element.querySelector("summary") ?? element).focus();
  }
}

async function refresh(page) {
  let trouble;
  try {
    // The status needs neither Kafka nor Redis, so only a service that stands still takes this long.
    const status = await call("GET", "status", { seconds: 5 });
    document.body.classList.toggle("can-write", status.can_write);
    [readOnly.hidden, signOut.hidden] = [status.can_write, !sessionStorage.getItem("token")];
    const data = await page.load();
    if (page !== current) return;
    const text = JSON.stringify(data);
    if (text !== page.shown) redraw(page.container, page.show(data));
    if (!page.shown) scrollTo(0, scrolled.get(page.entry) ?? 0);
    [page.shown, page.loadedAt, trouble] = [text, Date.now(), status.troubles.join("; ")];
    page.container.classList.remove("stale");
  } catch (problem) {
    if (page !== current) return;
    trouble = problem.message + (page.shown ? ` This page is as of ${clock(page.loadedAt)}.` : "");
    page.container.classList.add("stale");
    if (!page.shown) page.container.replaceChildren();
    if (problem.code === "unauthorized" && !document.querySelector("dialog")) signIn(open);
  }
  alert.hidden = !trouble;
  if (alert.textContent !== trouble) alert.textContent = trouble;
  const again = () => page === current && (document.hidden ? setTimeout(again, 500) : refresh(page));
  setTimeout(again, page.every ?? 2000);
}

function open() {
  if (current?.shown) scrolled.set(current.entry, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  const url = new URL(location.hash.slice(1) || "/", location.origin);
  const name = url.pathname.slice(1);
  const page = (PAGES.get(name) ?? overview)(Object.fromEntries(url.searchParams));
  current = { ...page, entry: history.state, container: h("div", { class: "live" }, dim("Loading…")) };
  document.title = `${current.title} · eventwait`;
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent = anchor.hash === `#/${name === "activity" ? "activities" : name}` ? "page" : null;
  }
  main.replaceChildren(...[current.fixed ?? [], current.container].flat());
  refresh(current);
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  closeDialog();
  open();
  main.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, dialog")) {
    event.preventDefault();
    search.querySelector("input").select();
  }
});
search.addEventListener("submit", searchWith("activities"));
signOut.addEventListener("click", () => {
  sessionStorage.clear();
  location.reload();
});
document.getElementById("raise").addEventListener("click", () => raise());

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = dark ? "light" : "dark"));
});
open();
