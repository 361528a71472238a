// The forms that write, and the one that asks for a token.

import { activityPath, call } from "./api.js";
import { dim, field, h, toast } from "./dom.js";

/** Stays open, with the reason, if `submit` fails. */
function ask(title, action, fields, submit) {
  const error = h("p", { class: "error", role: "alert" });
  const send = async (event) => {
    event.preventDefault();
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (problem) {
      error.textContent = problem.message;
    }
  };
  const buttons = h("div", { class: "row" },
    h("button", { type: "button", class: "push", click: () => dialog.close() }, "Close"),
    h("button", { class: "primary" }, action));
  const form = h("form", { submit: send }, h("h1", {}, title), fields, error, buttons);
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() }, form);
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
  ask("Raise an event", "Raise", fields, async ({ data, ...event }) => {
    // An input drops line breaks, so a part that was not edited is sent as it came.
    for (const [, name] of parts) if (event[name] === key[name]?.replace(/[\r\n]/g, "")) event[name] = key[name];
    const json = data.trim() || "null";
    JSON.parse(json);
    // Spliced in as text, so that its numbers keep their digits.
    const body = `${JSON.stringify({ ...event, raised_by: "console" }).slice(0, -1)},"data":${json}}`;
    await call("POST", "events", { body });
    toast("The event is raised.");
  });
}

export function cancel(id) {
  const fields = [dim(`This ends ${id} for good, with the outcome "cancelled".`), field("Reason (optional)", "reason")];
  ask("Cancel the activity", "Cancel it", fields, async (query) => {
    const { found } = await call("DELETE", activityPath(id), { query });
    toast(found === "completed" ? "The activity had already completed." : "The cancel is sent.");
  });
}

export function replay(deadLetter) {
  const note = dim(`This sends the record at ${deadLetter.source} again, with its original timestamp.`);
  ask("Replay the dead letter", "Replay", note, async () => {
    await call("POST", `dead-letters/${deadLetter.id}/replay`);
    toast("The record is sent again.");
  });
}

export function signIn(then) {
  const fields = [field("Token", "token", "", { type: "password", required: true }), dim("It is kept until this tab closes.")];
  ask("This console needs a token", "Continue", fields, async ({ token }) => {
    sessionStorage.setItem("token", token.trim());
    await call("GET", "status");
    then();
  });
}
