// The pages that list things.

import { get } from "./api.js";
import { cancelLabelled } from "./dialogs.js";
import { badge, card, code, dim, field, h, link, progress, searchWith, table, time } from "./dom.js";

/** In the address, labels are separated by commas, and a comma within one is doubled. */
const labelsOf = (query) => (query.label?.match(/(?:[^,]|,,)+/g) ?? []).map((label) => label.replaceAll(",,", ",").trim()).filter(Boolean);

export const labels = (all = {}) => Object.entries(all).map(([name, value]) =>
  [h("a", { class: "badge", href: link("activities", { label: `${name}=${value}`.replaceAll(",", ",,") }) }, h("bdi", {}, `${name}=${value}`)), " "]);

function filters(query) {
  const option = (value) => h("option", { value, selected: value === query.state }, value || "any");
  return h("form", { class: "row filters", submit: searchWith("activities") },
    field("Id begins with", "prefix", query.prefix),
    h("label", {}, "State", h("select", { name: "state" }, ["", "waiting", "completed"].map(option))),
    field("Definition", "definition", query.definition),
    field("Labels", "label", query.label, { placeholder: "customer=77, site=north" }),
    field("Older than", "older_than", query.older_than, { placeholder: "2h", size: 8 }),
    h("button", { class: "primary" }, "Filter"));
}

export const activities = (query) => ({
  title: "Activities",
  fixed: [h("h1", {}, "Activities"), filters(query)],
  load: () => get("activities", { ...query, label: labelsOf(query) }),
  show: ({ activities, next }) => {
    const rows = activities.map((activity) => [
      [h("a", { href: link("activity", { id: activity.activity_id }), "data-key": activity.activity_id }, code(activity.activity_id)), " ", labels(activity.labels)],
      badge(activity.outcome ?? activity.state),
      activity.need !== null && [`${activity.satisfied} of ${activity.need}`, progress(activity.satisfied, activity.need)],
      activity.definition,
      time(activity.registered_at),
      time(activity.deadline),
    ]);
    const empty = next ? "Nothing matches so far; the next page looks further." : "No activity matches.";
    return [
      card("", table(["Activity", "State", "Progress", "Definition", "Registered", "Deadline"], rows, empty)),
      h("div", { class: "row" },
        query.prefix && !rows.length && h("a", { href: link("activity", { id: query.prefix }) }, `Ask what became of ${query.prefix}`),
        labelsOf(query).length > 0 && h("button", { class: "writes", "data-key": "cancel", click: () => cancelLabelled(labelsOf(query)) }, "Cancel all with these labels"),
        next && h("a", { class: "push", href: link("activities", { ...query, after: next }), "data-key": "next" }, "Next page →")),
    ];
  },
});

export const definitions = () => ({
  title: "Definitions",
  fixed: h("h1", {}, "Definitions"),
  load: () => get("definitions"),
  show: ({ definitions }) => [
    !definitions.length && card("", dim("None is loaded. Load one with: eventwait definition load FILE")),
    definitions.map(({ name, need, version, events }) => card("",
      h("div", { class: "row" }, h("strong", {}, name), badge("completed", `needs ${need}`), h("span", { class: "dim" }, `version ${version}`),
        h("a", { class: "push", href: link("activities", { definition: name, state: "waiting" }) }, "Waiting activities")),
      table(["Class", "Type", "Match key from"], events.map((event) => [event.event_class, event.event_type, code(event.match_key)])))),
  ],
});
