// Refused records, and sending them again.

import { call, get } from "./api.js";
import { ask } from "./dialogs.js";
import { badge, card, clock, code, count, dim, field, h, link, searchWith, table, time, toast } from "./dom.js";

/** The most that the service replays in one request. */
const BATCH = 100;

const records = (number) => `${count(number)} ${number === 1 ? "record" : "records"}`;

function describe({ accepted, refused, too_old: tooOld, unsent }) {
  const some = (all, text) => all.length > 0 && `${records(all.length)} ${text}`;
  return [
    `${records(accepted - refused.length)} accepted.`,
    some(refused, `refused again: ${refused[0]?.message}.`),
    some(unsent, `not sent: ${unsent[0]?.message}.`),
    some(tooOld, "older than the event window: a registration may not see its events, and an event may reach nobody."),
  ].filter(Boolean).join(" ");
}

function askToReplay(title, note, ids) {
  const result = { accepted: 0, refused: [], too_old: [], unsent: [] };
  ask(title, "Replay", dim(note), async () => {
    // A batch is taken off first: after an error it may have been sent, and is not sent again.
    if (!ids.length) throw new Error("It may have been sent already. Look at the list before you replay it again.");
    while (ids.length) {
      const answer = await call("POST", "dead-letters/replay", { body: JSON.stringify({ ids: ids.splice(0, BATCH) }) });
      result.accepted += answer.accepted;
      for (const name of ["refused", "too_old", "unsent"]) result[name].push(...answer[name]);
    }
    toast(describe(result));
  });
}

function replay({ id, source, replayed_at: at }) {
  const earlier = at ? ` It was replayed already, at ${clock(at)}, and may now count twice.` : "";
  askToReplay("Replay the dead letter", `This sends the record at ${source} again, with its original timestamp.${earlier}`, [id]);
}

async function replayAll({ error, activity_id }) {
  const [ids, replayed, address] = [[], new Set(), location.hash];
  try {
    for (let before = ""; before !== null; ) {
      const page = await get("dead-letters", { error, activity_id, before, limit: 1000 });
      ids.unshift(...page.dead_letters.map(({ id }) => id));
      for (const { id, replay_of: earlier, replayed_at: at } of page.dead_letters) replayed.add(earlier).add(at && id);
      before = page.previous;
    }
  } catch (problem) {
    return toast(problem.message);
  }
  // A record that was replayed and refused again has two dead letters, and is sent once.
  const latest = ids.filter((id) => !replayed.has(id));
  if (!latest.length) return toast("Each of these has been replayed already.");
  const note = `This sends ${records(latest.length)} refused as ${error} again, each with its original timestamp. It leaves out those that are listed as replayed.`;
  if (location.hash === address) askToReplay("Replay all with this cause", note, latest);
}

const row = (deadLetter) => [
  time(deadLetter.refused_at),
  h("a", { href: link("dead-letters", { error: deadLetter.error }) }, badge("bad", deadLetter.error)),
  deadLetter.activity_id && h("a", { href: link("activity", { id: deadLetter.activity_id }) }, code(deadLetter.activity_id)),
  [h("p", {}, deadLetter.message), deadLetter.replayed_at && dim("Replayed ", time(deadLetter.replayed_at)), h("details", { "data-key": deadLetter.id }, h("summary", {}, deadLetter.source), h("pre", {}, deadLetter.value))],
  h("button", { class: "writes", "data-key": `replay ${deadLetter.id}`, click: () => replay(deadLetter) }, "Replay"),
];

export const deadLetters = (query) => ({
  title: "Dead letters",
  every: 15000,
  fixed: [h("h1", {}, "Dead letters"), h("form", { class: "row filters", submit: searchWith("dead-letters") },
    field("Error", "error", query.error, { placeholder: "unknown-definition" }),
    field("Activity", "activity_id", query.activity_id),
    h("button", { class: "primary" }, "Filter"))],
  load: () => get("dead-letters", query),
  show: ({ dead_letters: page, previous }) => [
    card("", table(["When", "Error", "Activity", "Cause", ""], page.toReversed().map(row),
      previous ? "Nothing matches so far; the older page looks further." : "No dead letter matches.")),
    h("div", { class: "row" },
      query.error && page.length > 0 && h("button", { class: "writes", "data-key": "all", click: () => replayAll(query) }, "Replay all with this cause"),
      previous && h("a", { class: "push", href: link("dead-letters", { ...query, before: previous }), "data-key": "older" }, "Older →")),
  ],
});
