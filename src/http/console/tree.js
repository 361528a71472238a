// A condition that is not flat, and how each of its members stands.

import { excuses } from "./dialogs.js";
import { badge, code, dim, h, keyOf, time } from "./dom.js";

const TONES = { met: "satisfied", waiting: "waiting", later: "", waived: "satisfied" };

const fields = (member, names) =>
  names.filter((name) => name in member).map((name) => [` ${name.replace("_", " ")} `, code(member[name])]);

function describe(member) {
  const { form, need, members, quiet, events } = member;
  if (form === "group") return `${need === members.length ? "all" : need === 1 ? "any" : need} of ${members.length}`;
  if (form === "sequence") return "in sequence";
  if (form === "quiet") {
    return [quiet, events.length ? " without " : " pass", events.map((one, n) => [n > 0 && " or ", keyOf(one), fields(one, ["where"])])];
  }
  return [member.latest && "latest ", keyOf(member), fields(member, ["where", "count", "distinct", "sum", "at_least"])];
}

function standing(member) {
  const waits = member.state === "waiting";
  const facts = [
    waits && member.ends_at && ["ends at ", time(member.ends_at)],
    waits && member.total && `${member.total} so far`,
    waits && member.count && `${member.seen} seen`,
    ...(member.by ?? []).slice(-5).map((event) => ["event at ", time(event.time), event.raised_by && ` by ${event.raised_by}`]),
    member.error && `an expression failed: ${member.error}`,
  ].filter(Boolean);
  return facts.length > 0 && dim(facts.map((fact, n) => [n > 0 && "; ", fact]));
}

/** Wait records have their buttons in the table below the tree. */
const buttons = (member, id) =>
  id && member.name && member.form !== "record" && ["waiting", "later"].includes(member.state) && excuses(id, member, () => code(member.name));

const item = (member, id) =>
  h("li", {}, badge(TONES[member.state], member.state), " ", member.name && [h("strong", {}, h("bdi", {}, member.name)), ": "],
    describe(member), buttons(member, id), standing(member), member.members && h("ul", {}, member.members.map((inner) => item(inner, id))));

/** With the `id` of its activity, it can be amended. */
export const tree = (member, id) => h("ul", { class: "tree" }, item(member, id));
