//! Activities and their explanations, as lines for people.

use serde_json::Value;

use super::print::{id, items, key, table, text};
use super::tree_text::tree;
use crate::base::wording::{printable, shell_word};

fn state(activity: &Value) -> String {
    text(if activity["outcome"].is_null() { &activity["state"] } else { &activity["outcome"] })
}

pub fn cancelled(activity_id: &str, answer: &Value) -> String {
    let id = shell_word(activity_id);
    match answer["found"].as_str() {
        Some("unknown") => format!(
            "No activity {id} is known. The cancel is kept for the history period, and will end one \
             that is registered with this id."
        ),
        Some("completed") => format!("The activity {id} had already completed."),
        _ => format!("The cancel of {id} is sent."),
    }
}

pub fn details(activity: &Value) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", id(&activity["activity_id"]), state(activity))];
    let facts = [
        "definition",
        "definition_version",
        "trigger",
        "registered_at",
        "deadline",
        "completed_at",
        "reason",
        "open",
    ]
    .into_iter();
    lines.extend(
        facts
            .filter(|fact| !activity[fact].is_null())
            .map(|fact| format!("  {fact:18} {}", text(&activity[fact]))),
    );
    let labels = activity["labels"].as_object().into_iter().flatten();
    lines.extend(
        labels.map(|(name, value)| format!("  {:14} {}={}", "label", printable(name), text(value))),
    );
    lines.push(String::new());
    let lists = [
        ("satisfied", "events"),
        ("waived", "waived"),
        ("missing", "missing"),
        ("cancels it", "cancel_on"),
    ];
    let listed = lists
        .into_iter()
        .flat_map(|(state, list)| items(&activity[list]).iter().map(move |record| (state, record)));
    let cancelled = activity.get("cancelled_by").map(|event| ("cancelled it", event));
    let records = Vec::from_iter(listed.chain(cancelled));
    let has_filters = records.iter().any(|(_, record)| record["where"].is_string());
    let rows = records.iter().map(|(state, record)| {
        let (time, raised_by) =
            (text(&record["time"]), text(record.get("by").unwrap_or(&record["raised_by"])));
        let filter = if has_filters { text(&record["where"]) } else { String::new() };
        [(*state).to_owned(), key(record), time, raised_by, filter]
    });
    let heads = ["STATE", "EVENT", "TIME", "RAISED BY", if has_filters { "WHERE" } else { "" }];
    match activity.get("condition") {
        Some(condition) => lines.extend(tree(condition, true)),
        None => lines.extend(table(heads, rows, "No wait records.")),
    }
    if let Some(condition) = activity.get("cancel_condition") {
        add_paragraph(
            &mut lines,
            ["Cancelled by:".to_owned()].into_iter().chain(tree(condition, true)),
        );
    }

    add_paragraph(&mut lines, items(&activity["amendments"]).iter().map(amendment));

    let errors = records.iter().filter_map(|(_, record)| {
        let [time, message] = ["time", "message"].map(|name| &record["filter_error"][name]);
        let (key, failed) = (key(record), !message.is_null());
        failed.then(|| format!("The filter failed on {key} at {}: {}", text(time), text(message)))
    });
    let warnings = items(&activity["warnings"]).iter();
    add_paragraph(
        &mut lines,
        errors.chain(warnings.map(|w| format!("Warning: {}", text(&w["message"])))),
    );
    lines
}

fn amendment(amendment: &Value) -> String {
    const NAMED: usize = 3;
    let member = |member: &Value| member.get("name").map_or_else(|| key(member), text);
    let mut changes = Vec::new();
    for verb in ["added", "removed", "waived"] {
        let members = items(&amendment[verb]);
        let named = Vec::from_iter(members.iter().take(NAMED).map(member)).join(", ");
        let more = (members.len() > NAMED).then(|| format!(" and {} more", members.len() - NAMED));
        changes
            .extend(members.first().map(|_| format!("{verb} {named}{}", more.unwrap_or_default())));
    }
    changes.extend(amendment.get("deadline").map(|at| match at.as_str() {
        Some(at) => format!("set the deadline to {at}"),
        None => "removed the deadline".to_owned(),
    }));
    changes.extend(amendment.get("sealed").map(|_| "sealed it".to_owned()));
    let by = amendment.get("by").map(|by| format!(" by {}", text(by))).unwrap_or_default();
    let reason = amendment.get("reason").map(|why| format!(" ({})", text(why))).unwrap_or_default();
    format!("Amended at {}{by}{reason}: {}", text(&amendment["time"]), changes.join("; "))
}

fn add_paragraph(lines: &mut Vec<String>, paragraph: impl Iterator<Item = String>) {
    let mut paragraph = paragraph.peekable();
    lines.extend(paragraph.peek().map(|_| String::new()));
    lines.extend(paragraph);
}

pub fn explanation(explanation: &Value) -> Vec<String> {
    let mut lines = vec![text(&explanation["summary"])];
    if !explanation["activity"].is_null() {
        add_paragraph(&mut lines, details(&explanation["activity"]).into_iter());
    }
    let lists = [("Near miss", "near_misses"), ("Near miss of cancel_on", "cancel_on_near_misses")];
    let misses = lists.into_iter().flat_map(|(label, list)| {
        items(&explanation[list]).iter().map(move |miss| {
            let (event, message) = (&miss["event"], text(&miss["message"]));
            format!("{label}: {} at {}. {message}", key(event), text(&event["time"]))
        })
    });
    let unchecked = (explanation["unchecked"].as_u64() > Some(0))
        .then(|| "To look into other records, add --skip N or --event CLASS/TYPE/KEY.".to_owned());
    let refusals = items(&explanation["refusals"]).iter().map(|refusal| {
        let [at, error, message] =
            ["refused_at", "error", "message"].map(|name| text(&refusal[name]));
        format!("Refused at {at} as {error}: {message}")
    });
    let older = explanation["previous"].is_string().then(|| {
        format!("To look among older completions, add --before {}.", text(&explanation["previous"]))
    });
    let stalls = super::status::stalls(&explanation["frontier"]);
    add_paragraph(&mut lines, misses.chain(unchecked).chain(older).chain(refusals).chain(stalls));
    lines
}

pub fn summaries(activities: &[Value]) -> Vec<String> {
    let rows = activities.iter().map(|activity| {
        let progress = format!("{}/{}", text(&activity["satisfied"]), text(&activity["need"]));
        let [definition, registered, deadline] =
            ["definition", "registered_at", "deadline"].map(|name| text(&activity[name]));
        [id(&activity["activity_id"]), state(activity), progress, definition, registered, deadline]
    });
    table(
        ["ACTIVITY", "STATE", "EVENTS", "DEFINITION", "REGISTERED", "DEADLINE"],
        rows,
        "No activity matches.",
    )
}
