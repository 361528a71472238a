// How the namespace is doing.

import { get } from "./api.js";
import { badge, card, clock, code, count, dim, h, progress, svg, table } from "./dom.js";

const [WIDTH, HEIGHT, TOP, BOTTOM] = [320, 140, 20, 118];

const timeOfDay = (instant) => clock(instant).slice(-12);

function chart(title, points, name) {
  if (points.length < 2) return card(title, dim("Collecting…"));
  const times = points.map((point) => Date.parse(point.time));
  const [first, last] = [times[0], times.at(-1)];
  const most = Math.max(1, ...points.map((point) => point[name]));
  const x = (time) => ((time - first) / (last - first)) * WIDTH;
  const line = points.map((point, n) => `${x(times[n])},${BOTTOM - (point[name] / most) * (BOTTOM - TOP)}`).join(" ");
  const label = `${title}: now ${count(points.at(-1)[name])}, at most ${count(most)}`;
  return card(title, svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    [TOP, BOTTOM].map((y) => svg("line", { class: "rule", x1: 0, x2: WIDTH, y1: y, y2: y })),
    svg("polygon", { class: "area", points: `0,${BOTTOM} ${line} ${WIDTH},${BOTTOM}` }),
    svg("polyline", { class: "series", points: line }),
    svg("text", { y: TOP - 6 }, count(most)),
    svg("text", { y: HEIGHT - 4 }, timeOfDay(first)),
    svg("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, timeOfDay(last))));
}

const tile = (title, figure, note) => card(title, h("p", { class: "figure" }, figure), dim(note));
const mebibytes = (bytes) => `${count(bytes / 2 ** 20)} MiB`;

function topics({ partitions, frontier }) {
  const rows = [...Map.groupBy(partitions, (partition) => partition.topic)].map(([topic, all]) => {
    const stuck = frontier.held_back_by.filter((other) => other.topic === topic).map((other) => other.partition);
    const [{ unreadable }] = all;
    const flow = stuck.length ? badge("bad", `stalled: partition ${stuck.join(", ")}`) : badge("good", "flowing");
    const state = unreadable ? badge("bad", unreadable) : flow;
    return [topic, all.length, all.every(({ lag }) => lag === null) ? "unknown" : count(all.reduce((sum, { lag }) => sum + lag, 0)), state];
  });
  return card("Input topics", table(["Topic", "Partitions", "Lag", "State"], rows, "Kafka has not answered yet."));
}

function triggers(all) {
  const refused = (trigger) => (trigger.refused ? badge("bad", count(trigger.refused)) : "0");
  const row = (trigger) => [trigger.name, trigger.command, count(trigger.started), count(trigger.applied), count(trigger.ignored), refused(trigger)];
  return card("Triggers", table(["Trigger", "Command", "Started", "Applied", "Id taken", "Refused"], all.map(row)));
}

const callout = (tone, title, ...children) => h("section", { class: `card callout ${tone}` }, h("h2", {}, title), children);

const rebuild = ({ phase, done, total, error }) => callout(error ? "bad" : "waiting", "Rebuilding the store from Kafka",
  h("p", {}, phase),
  total > 0 && [progress(done, total), dim(`${count(done)} of ${count(total)} offsets (${Math.floor((done * 100) / total)}%)`)],
  error && h("p", { class: "error" }, error));

const warnings = (texts) => callout("waiting", "Warnings", h("ul", {}, texts.map((text) => h("li", {}, text))));

const hotKeys = (keys) => callout("waiting", "Hot keys",
  h("ul", {}, keys.map((key) => h("li", {}, code(key)))),
  dim("The filters on these keys have lately slowed their partitions down."));

export const overview = () => ({
  title: "Overview",
  load: () => get("status", { history: true }),
  show: (status) => [
    h("div", { class: "row" }, h("h1", {}, status.namespace),
      h("span", { class: "if-current" }, status.troubles.length ? badge("bad", "not ready") : badge("good", "ready")),
      h("span", { class: "dim push" }, `eventwait ${status.version}`)),
    status.rebuild && rebuild(status.rebuild),
    status.warnings.length > 0 && warnings(status.warnings),
    status.hot_keys.length > 0 && hotKeys(status.hot_keys),
    h("div", { class: "grid" },
      tile("Waiting", h("a", { href: "#/activities?state=waiting" }, count(status.waiting)), "activities"),
      tile("Lag", count(status.lag), "records not yet applied"),
      tile("Frontier", `${count(status.frontier.delay_seconds)} s`, status.frontier.stalled ? "behind; deadlines wait" : "behind"),
      tile("Store", mebibytes(status.store_used_bytes), status.store_limit_bytes ? `of ${mebibytes(status.store_limit_bytes)}` : "with no limit set")),
    h("div", { class: "grid" },
      chart("Events a second", status.history, "events_per_second"),
      chart("Lag", status.history, "lag"),
      chart("Waiting", status.history, "waiting")),
    status.triggers.length > 0 && triggers(status.triggers),
    topics(status),
  ],
});
