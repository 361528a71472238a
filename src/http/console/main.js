// Choosing the page from the address, and keeping it up to date.

import { activity } from "./activity.js";
import { get } from "./api.js";
import { raise, signIn } from "./dialogs.js";
import { h } from "./dom.js";
import { activities, deadLetters, definitions, link } from "./lists.js";
import { overview } from "./overview.js";

const PAGES = new Map(Object.entries({ "": overview, activities, activity, definitions, "dead-letters": deadLetters }));
const [main, alert, search] = ["main", "#alert", "#search"].map((selector) => document.querySelector(selector));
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

async function refresh(page, container, shown) {
  let [trouble, text] = ["", shown];
  try {
    const status = await get("status");
    document.body.classList.toggle("can-write", status.can_write);
    trouble = status.troubles.join("; ");
    const data = await page.load();
    text = JSON.stringify(data);
    if (text !== shown) redraw(container, page.show(data));
  } catch (problem) {
    trouble = problem.message;
    if (problem.code === "unauthorized" && !document.querySelector("dialog")) signIn(open);
  }
  if (page !== current) return;
  alert.hidden = !trouble;
  if (alert.textContent !== trouble) alert.textContent = trouble;
  const again = () => page === current && (document.hidden ? setTimeout(again, 500) : refresh(page, container, text));
  setTimeout(again, page.every ?? 2000);
}

function open() {
  const url = new URL(location.hash.slice(1) || "/", location.origin);
  const name = url.pathname.slice(1);
  current = (PAGES.get(name) ?? overview)(Object.fromEntries(url.searchParams));
  document.title = `${current.title} · eventwait`;
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.ariaCurrent = anchor.hash === `#/${name === "activity" ? "activities" : name}` ? "page" : null;
  }
  const container = h("div", { class: "live" });
  main.replaceChildren(...[current.fixed ?? [], container].flat());
  refresh(current, container);
}

addEventListener("hashchange", () => {
  open();
  main.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.closest("input, textarea, dialog")) {
    event.preventDefault();
    search.querySelector("input").select();
  }
});
search.addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = link("activities", Object.fromEntries(new FormData(search)));
});
document.getElementById("raise").addEventListener("click", () => raise());

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem("theme") ?? "";
document.getElementById("theme").addEventListener("click", () => {
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (dataset.theme = dark ? "light" : "dark"));
});
open();
