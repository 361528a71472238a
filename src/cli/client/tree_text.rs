//! A condition's tree, as lines for people.

use serde_json::Value;

use super::print::{items, key, text};

/// What a member is, in the words of its registration.
fn describe(member: &Value) -> String {
    let with = |record: &Value, field: &str| {
        record
            .get(field)
            .map(|value| format!(" {} {}", field.replace('_', " "), text(value)))
            .unwrap_or_default()
    };
    let count = items(&member["members"]).len();
    let form = match member["form"].as_str() {
        Some("group") if member["need"] == count => format!("all of {count}"),
        Some("group") if member["need"] == 1 => format!("any of {count}"),
        Some("group") => format!("{} of {count}", member["need"]),
        Some("sequence") => "in sequence".to_owned(),
        Some("quiet") => {
            let events = items(&member["events"]).iter().map(|one| key(one) + &with(one, "where"));
            let events = Vec::from_iter(events).join(" or ");
            format!(
                "{} {}{events}",
                text(&member["quiet"]),
                if events.is_empty() { "pass" } else { "without " }
            )
        }
        _ => {
            let latest = if member["latest"] == true { "latest " } else { "" };
            let fields =
                ["where", "count", "distinct", "sum", "at_least"].map(|field| with(member, field));
            format!("{latest}{}{}", key(member), fields.concat())
        }
    };
    member.get("name").map_or(form.clone(), |name| format!("{}: {form}", text(name)))
}

/// How it stands.
fn progress(member: &Value) -> String {
    let last = items(&member["by"]).last();
    let mut facts = Vec::new();
    match (member["state"].as_str(), member.get("total")) {
        (Some("met"), _) => facts.push(format!("at {}", text(&member["met_at"]))),
        (Some("waiting"), Some(total)) => facts.push(format!("{} so far", text(total))),
        (Some("waiting"), _) if member["count"].is_number() => {
            facts.push(format!("{} seen", member["seen"]))
        }
        _ => facts.extend(member.get("ends_at").map(|end| format!("ends at {}", text(end)))),
    }
    facts.extend(
        last.filter(|_| member["form"] == "quiet")
            .map(|event| format!("last event at {}", text(&event["time"]))),
    );
    let who =
        items(&member["by"]).iter().filter_map(|event| event.get("raised_by").or(event.get("id")));
    let who = Vec::from_iter(who.take(5).map(text));
    facts.extend((!who.is_empty()).then(|| format!("by {}", who.join(", "))));
    if facts.is_empty() { String::new() } else { format!("  ({})", facts.join(", ")) }
}

/// One line for each member. `with_state` is false for a registration that is only being checked.
pub fn tree(member: &Value, with_state: bool) -> Vec<String> {
    fn add(member: &Value, depth: usize, with_state: bool, lines: &mut Vec<String>) {
        let line = "  ".repeat(depth) + &describe(member);
        lines.push(if with_state {
            format!("{:8} {line}{}", text(&member["state"]), progress(member))
        } else {
            line
        });
        items(&member["members"]).iter().for_each(|inner| add(inner, depth + 1, with_state, lines));
    }
    let mut lines = Vec::new();
    add(member, 0, with_state, &mut lines);
    lines
}
