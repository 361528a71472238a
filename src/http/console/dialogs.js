// The forms that write, and the one that asks for a token.

import { call, callActivity, get } from "./api.js";
import { count, dim, field, h, toast } from "./dom.js";

export const closeDialog = () => document.querySelector("dialog[open]")?.close();

/** One for a whole dialog, so that trying again after a timeout changes nothing more. */
const messageId = () => crypto.getRandomValues(new Uint32Array(2)).join("-");

/** Submits once at a time. Stays open, with the reason, if `submit` fails. */
export function ask(title, action, fields, submit) {
  const error = h("p", { class: "error", role: "alert" });
  const send = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await submit(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (problem) {
      if (dialog.open) error.textContent = problem.message;
      else toast(problem.message);
      form.ariaBusy = null;
    }
  };
  const buttons = h("div", { class: "row" },
    h("button", { type: "button", class: "push", click: () => dialog.close() }, "Close"),
    h("button", { class: "primary" }, action));
  const form = h("form", { submit: send }, h("h1", {}, title), fields, error, buttons);
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
  closeDialog();
  document.body.append(dialog);
  dialog.showModal();
}

export function raise(key = {}) {
  const parts = [["Class", "event_class"], ["Type", "event_type"], ["Match key", "match_key"]];
  const fields = [
    parts.map(([label, name]) => field(label, name, key[name], { required: true })),
    h("label", {}, "Data, as JSON (optional)", h("textarea", { name: "data", rows: 4, spellcheck: "false" })),
    dim("It counts for every activity that waits on this key."),
  ];
  const own = messageId();
  ask("Raise an event", "Raise", fields, async ({ data, ...event }) => {
    // An input drops line breaks, so a part that was not edited is sent as it came.
    for (const [, name] of parts) if (event[name] === key[name]?.replace(/[\r\n]/g, "")) event[name] = key[name];
    const json = data.trim() || "null";
    JSON.parse(json);
    // Spliced in as text, so that its numbers keep their digits.
    const body = `${JSON.stringify({ ...event, id: own, raised_by: "console" }).slice(0, -1)},"data":${json}}`;
    await call("POST", "events", { body });
    toast("The event is raised.");
  });
}

export function cancel(id) {
  const fields = [dim(`This ends ${id} for good, with the outcome "cancelled".`), field("Reason (optional)", "reason")];
  ask("Cancel the activity", "Cancel it", fields, async (query) => {
    const { found } = await callActivity("DELETE", id, { query });
    const { outcome } = await callActivity("GET", id, { query: { wait: "20s" } }).catch(() => ({}));
    if (!outcome) toast("Kafka has the cancel, and the service has not applied it yet.");
    else if (outcome === "cancelled" && found !== "completed") toast("The activity is cancelled.");
    else toast(`The cancel came too late: the activity had ended as ${outcome}.`);
  });
}

export async function cancelLabelled(label) {
  let [total, after] = [0];
  try {
    do {
      const page = await get("activities", { label, state: "waiting", count: true, after });
      [total, after] = [total + page.count, page.next];
    } while (after);
  } catch (problem) {
    return toast(problem.message);
  }
  const activities = `${count(total)} waiting ${total === 1 ? "activity" : "activities"}`;
  const fields = [dim(`This ends ${activities} with ${label.join(" and ")} for good, whatever the other filters say.`), field("Reason (optional)", "reason")];
  ask("Cancel by label", "Cancel them", fields, async ({ reason }) => {
    await call("DELETE", "activities", { query: { label, reason } });
    toast(`The cancel of ${activities} is sent.`);
  });
}

/** `change` makes the amendment's own fields from those of the form. */
function askToAmend(id, title, action, fields, change) {
  const own = messageId();
  ask(title, action, [fields, field("Your name", "by", sessionStorage.getItem("by"), { required: true }), field("Reason", "reason")], async (form) => {
    sessionStorage.setItem("by", form.by);
    await callActivity("PATCH", id, { body: JSON.stringify({ id: own, by: form.by, reason: form.reason || null, ...change(form) }) });
    toast("The activity is amended.");
  });
}

export function amend({ activity_id: id, open, condition }) {
  const box = (label, name) => h("label", { class: "row" }, h("input", { type: "checkbox", name }), label);
  const fields = [
    dim("Leave empty what is to stay as it is."),
    field("Also wait for: class", "event_class"), field("Type", "event_type"), field("Match key", "match_key"),
    condition && field("In the group named", "into"),
    field("New deadline, from now", "after", "", { placeholder: "7d" }),
    box("Remove the deadline", "endless"),
    open && box("Seal it: nothing more is to be added", "seal"),
  ];
  askToAmend(id, "Amend the activity", "Amend it", fields, ({ event_class, event_type, match_key, into, after, endless, seal }) => {
    if (after && endless) throw new Error("Give a new deadline, or remove it, but not both.");
    return {
      add: event_class || event_type || match_key ? [{ event_class, event_type, match_key }] : null,
      into: into || null,
      deadline: after ? { after } : endless && false,
      seal: seal && true,
    };
  });
}

/** `verb` is "waive" or "remove", and `member` a wait record or has a name. */
function excuse(id, verb, { name, event_class, event_type, match_key, where }, description) {
  const [action, effect] = verb === "waive" ? ["Waive", "counts as met"] : ["Remove", "no longer counts"];
  const note = dim(description, ` then ${effect}, for this activity alone. That may complete it.`);
  const target = event_class ? { event_class, event_type, match_key, where } : { name };
  askToAmend(id, `${action} a member`, `${action} it`, note, () => ({ [verb]: [target] }));
}

/** The two buttons that open that dialog. `describe` makes what it calls the member. */
export const excuses = (id, member, describe) => [["waive", "Waive"], ["remove", "Remove"]].map(([verb, text]) =>
  [" ", h("button", { class: "writes", "data-key": `${verb} ${describe().textContent}`, click: () => excuse(id, verb, member, describe()) }, text)]);

export function signIn(then) {
  const fields = [field("Token", "token", "", { type: "password", required: true }), dim("It is kept until you sign out or close this tab.")];
  ask("This console needs a token", "Continue", fields, async ({ token }) => {
    // Chat programs and word processors put these around what is copied from them.
    const bare = token.replace(/^[\s\u200b“”„‘’«»]+|[\s\u200b“”„‘’«»]+$/g, "");
    if (/[^ -~]/.test(bare)) throw new Error("A token has only ASCII characters. Copy it again.");
    await call("GET", "status", { token: bare });
    sessionStorage.setItem("token", bare);
    then();
  });
}
