// One activity, and why it stands as it does.

import { callActivity } from "./api.js";
import { amend, cancel, excuses, raise } from "./dialogs.js";
import { badge, card, clock, code, count, dim, field, h, keyOf, link, pretty, progress, searchWith, svg, table, time } from "./dom.js";
import { labels } from "./lists.js";
import { tree } from "./tree.js";

/** Of one table, and of one kind of mark on the timeline. */
const ROWS = 200;

function timeline(activity, misses) {
  const end = activity.completed_at ?? new Date().toISOString();
  const marks = [
    ...misses.map(({ event }) => [event.time, "missing", "near miss"]),
    ...activity.events.slice(0, ROWS).map((event) => [event.time, "good", `${event.event_class}/${event.event_type}`]),
    ...(activity.amendments ?? []).slice(-ROWS).map(({ time: at, by, reason }) => [at, "", ["amended", by && `by ${by}`, reason && `(${reason})`].filter(Boolean).join(" ")]),
  ];
  const ends = [[activity.registered_at, "", "registered"], [activity.deadline, "bad", "deadline"]].filter(([at]) => at);
  const times = [...marks, ...ends, [end]].map(([at]) => Date.parse(at));
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const share = (at) => (Date.parse(at) - first) / (last - first || 1);
  const x = (at) => `${1 + share(at) * 98}%`;
  const anchor = (at) => (share(at) < 0.15 ? "start" : share(at) > 0.85 ? "end" : "middle");
  const label = (at, text, y) => svg("text", { x: x(at), y, "text-anchor": anchor(at) }, text);
  const description = ends.map(([at, , name]) => `${name} ${clock(at)}`).join(", ");
  return svg("svg", { class: "timeline", height: 70, role: "img", "aria-label": description },
    svg("line", { class: "track", x1: "1%", x2: "99%", y1: 35, y2: 35 }),
    svg("line", { class: "track elapsed", x1: x(activity.registered_at), x2: x(end), y1: 35, y2: 35 }),
    [...ends, ...marks].map(([at, tone, name]) =>
      svg("circle", { class: `dot ${tone}`, cx: x(at), cy: 35, r: 8 }, svg("title", {}, `${name}, ${clock(at)}`))),
    ends.map(([at, , name], n) => label(at, `${name} ${clock(at)}`, n ? 14 : 64)));
}

const member = (one) => (one.name ? code(one.name) : keyOf(one));

function amendments(all) {
  const list = (verb, members = []) =>
    members.length > 0 && h("p", {}, `${verb} `, members.slice(0, 5).map((one, n) => [n > 0 && ", ", member(one)]), members.length > 5 && ` and ${members.length - 5} more`);
  const rows = all.slice(-ROWS).map(({ time: at, by, reason, added, removed, waived, deadline, sealed }) => [
    time(at),
    by,
    [
      list("Added", added), list("Removed", removed), list("Waived", waived),
      deadline !== undefined && h("p", {}, deadline ? ["Set the deadline to ", time(deadline)] : "Removed the deadline"),
      sealed && h("p", {}, "Sealed it"),
    ],
    reason,
  ]);
  return [table(["Amended", "By", "Change", "Reason"], rows), all.length > ROWS && dim(`${all.length - ROWS} earlier ones are not shown.`)];
}

function occurrence(event) {
  const facts = [event.raised_by && ` by ${event.raised_by}`, event.data_omitted && ", with data too large to keep"];
  const data = "data" in event && h("details", { "data-key": JSON.stringify(event.source) }, h("summary", {}, "data"), pretty(event.data));
  return [dim(time(event.time), facts), data];
}

/** For each record that no event has met, a function that makes its row. With the `id` of their activity, rows have buttons. */
function unmet(records, misses, state, id) {
  return records.map((record, place) => () => [
    state(),
    [keyOf(record), record.where && dim("where ", code(record.where))],
    [
      record.filter_error && h("p", { class: "miss" }, "The filter failed at ", time(record.filter_error.time), `: ${record.filter_error.message}`),
      misses.filter((miss) => miss.missing === place).map(({ event, message }) =>
        h("div", { class: "miss" }, h("p", {}, "Near miss: ", keyOf(event)), h("p", {}, message), occurrence(event))),
    ],
    id && h("div", { class: "actions" }, h("button", { class: "writes", "data-key": JSON.stringify(record), click: () => raise(record) }, "Raise"),
      excuses(id, record, () => keyOf(record))),
  ]);
}

/** One page of the `rows` whose `members` have the text searched for in their key or name. */
function paged(members, rows, query, name, empty) {
  const sought = query.search?.toLowerCase() ?? "";
  const fits = ({ name: own, event_class, event_type, match_key }) => `${own ?? ""} ${event_class}/${event_type}/${match_key}`.toLowerCase().includes(sought);
  const found = rows.filter((_, place) => fits(members[place]));
  const last = Math.max(0, Math.ceil(found.length / ROWS) - 1);
  const page = Math.min(Math.max(0, parseInt(query[name]) || 0), last);
  const shown = found.slice(page * ROWS, (page + 1) * ROWS);
  const turn = (to, text) => h("a", { href: link("activity", { ...query, [name]: to }), "data-key": `${name} ${text}` }, text);
  return [
    last > 0 && h("div", { class: "row" }, dim(`${count(page * ROWS + 1)} to ${count(page * ROWS + shown.length)} of ${count(found.length)}`),
      page > 0 && turn(page - 1, "← Previous"), page < last && turn(page + 1, "Next →")),
    table(["State", "Waits for", "Event", ""], shown.map((row) => row()), sought ? "No record matches." : empty),
  ];
}

function cancelOn({ activity: { cancel_on: records }, cancel_on_near_misses: misses }, query) {
  const rows = unmet(records, misses, () => badge("cancelled", "cancels it"), false);
  return card("Cancelled by any of", paged(records, rows, query, "cancel_page"));
}

function records({ activity, near_misses: misses }, query, search) {
  const { missing, waived = [], events, need } = activity;
  const rows = [
    ...unmet(missing, misses, () => badge("missing"), activity.state === "waiting" && activity.activity_id),
    ...waived.map((one) => () => [badge("satisfied", "waived"), member(one), dim(time(one.time), one.by && ` by ${one.by}`, one.reason && `: ${one.reason}`), ""]),
    ...events.map((event) => () => [badge("satisfied"), keyOf(event), occurrence(event), ""]),
  ];
  // A tree has no one number to reach, and a completion alone does not say what was needed.
  const isCounted = !activity.condition && need !== undefined;
  return card(isCounted ? `Wait records: ${activity.satisfied} met, ${need} needed` : "Wait records",
    isCounted && progress(activity.satisfied, need),
    (query.search || rows.length + (activity.cancel_on?.length ?? 0) > 20) && search,
    paged([...missing, ...waived, ...events], rows, query, "page", "It had nothing to wait for."));
}

function show(explanation, query, search) {
  const [{ id }, { summary, activity, refusals, frontier, previous }] = [query, explanation];
  const state = activity ? activity.outcome ?? "waiting" : "bad";
  const stalled = frontier.held_back_by.map(({ topic, partition }) => `${topic}/${partition}`).join(", ");
  return [
    h("div", { class: "row" }, h("h1", {}, h("bdi", {}, id)), activity && badge(state),
      activity?.trigger && h("span", { class: "dim" }, `started by the trigger ${activity.trigger}`),
      activity?.definition && h("span", { class: "dim" }, `from the definition ${activity.definition}`, activity.definition_version && `, version ${activity.definition_version}`),
      labels(activity?.labels),
      state === "waiting" && [
        h("button", { class: "writes push", "data-key": "amend", click: () => amend(activity) }, "Amend"),
        h("button", { class: "writes", "data-key": "cancel", click: () => cancel(id) }, "Cancel activity"),
      ]),
    h("section", { class: `card why ${state}`, role: "status" }, h("p", {}, summary), stalled && dim(`Held back by ${stalled}.`),
      activity?.reason && dim(`Reason: ${activity.reason}`),
      activity?.cancelled_by && dim("Cancelled by ", keyOf(activity.cancelled_by))),
    activity?.warnings && card("Warnings", h("ul", {}, activity.warnings.map(({ message }) => h("li", {}, message)))),
    activity?.condition && card("Condition", tree(activity.condition, state === "waiting" && id)),
    activity?.cancel_condition && card("Cancelled by", tree(activity.cancel_condition)),
    activity && [records(explanation, query, search), activity.cancel_on && cancelOn(explanation, query), card("Timeline", timeline(activity, explanation.near_misses), activity.amendments && amendments(activity.amendments))],
    activity && "context" in activity && card("Context", pretty(activity.context)),
    refusals.length > 0 && card("Refused commands", table(["When", "Error", "Message"],
      refusals.map((refusal) => [time(refusal.refused_at), badge("bad", refusal.error), refusal.message]))),
    h("div", { class: "row" }, h("a", { href: link("dead-letters", { activity_id: id }), "data-key": "dead" }, "Its dead letters"),
      previous && h("a", { class: "push", href: link("activity", { id, before: previous }), "data-key": "older" }, "Look among older completions →")),
  ];
}

export function activity(query) {
  // Made once, so that a redraw keeps what is being typed.
  const search = h("form", { class: "row filters", submit: searchWith("activity", { id: query.id, before: query.before }) },
    field("Find a record", "search", query.search, { type: "search", "data-key": "search" }), h("button", {}, "Find"));
  return {
    title: query.id,
    load: async () => {
      const skip = !query.search && (parseInt(query.page) || 0) * ROWS;
      const explanation = await callActivity("GET", query.id, { query: { skip, before: query.before } }, "/explain");
      // The frontier's delay changes all the time, and is not shown here.
      return { ...explanation, frontier: { held_back_by: explanation.frontier.held_back_by } };
    },
    show: (explanation) => show(explanation, query, search),
  };
}
