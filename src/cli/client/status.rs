//! `eventwait status`.

use bytesize::ByteSize;
use serde_json::Value;

use super::connection::ApiClient;
use super::print::{items, text};
use crate::cli::error::CliError;

/// A line for each partition that has stalled the frontier.
pub fn stalls(frontier: &Value) -> impl Iterator<Item = String> {
    items(&frontier["held_back_by"]).iter().map(|partition| {
        let cause = match (&partition["unreadable"], partition["lag"].as_i64()) {
            (why @ Value::String(_), _) => format!("the topic {}", text(why)),
            (_, Some(lag)) => format!("{lag} offsets are unread"),
            (_, None) => "it has no leader".to_owned(),
        };
        format!(
            "The frontier is held back by {}/{}: {cause}.",
            text(&partition["topic"]),
            partition["partition"]
        )
    })
}

/// The phase, and how far it has got if it reads offsets.
fn progress(rebuild: &Value) -> String {
    let phase = text(&rebuild["phase"]);
    match rebuild["done"].as_u64().zip(rebuild["total"].as_u64()) {
        Some((done, total @ 1..)) => {
            format!("{phase}: {done} of {total} offsets ({}%)", done.min(total) * 100 / total)
        }
        _ => phase,
    }
}

pub fn run(api: &ApiClient) -> Result<u8, CliError> {
    let answer = api.get("status", &[])?;
    let troubles = items(&answer.value["troubles"]);
    api.print(&answer, |status| {
        let size = |name: &str| {
            status[name].as_u64().map_or("no limit".to_owned(), |bytes| ByteSize(bytes).to_string())
        };
        let mut lines = vec![
            format!("namespace  {}", text(&status["namespace"])),
            format!(
                "instance   {}, version {}",
                if troubles.is_empty() { "ready" } else { "not ready" },
                text(&status["version"])
            ),
            format!("waiting    {} activities", status["waiting"]),
            format!("lag        {} records", status["lag"]),
            format!("frontier   {} s behind", status["frontier"]["delay_seconds"]),
            format!("outbox     {} batches", status["outbox"]),
            format!("store      {} of {}", size("store_used_bytes"), size("store_limit_bytes")),
        ];
        let labelled = |label: &'static str| move |value| format!("{label:11}{}", text(value));
        let rebuild = &status["rebuild"];
        lines.extend(rebuild.is_object().then(|| format!("rebuild    {}", progress(rebuild))));
        lines.extend(rebuild.get("error").filter(|e| e.is_string()).map(labelled("error")));
        lines.extend(items(&status["triggers"]).iter().map(|trigger| {
            let results = match trigger["command"] == "register" {
                true => &["started", "ignored", "refused"][..],
                false => &["applied", "refused"],
            };
            let counts =
                Vec::from_iter(results.iter().map(|name| format!("{} {name}", trigger[name])));
            format!("trigger    {}: {}", text(&trigger["name"]), counts.join(", "))
        }));
        lines.extend(items(&status["hot_keys"]).iter().map(labelled("hot key")));
        lines.extend(items(&status["warnings"]).iter().map(labelled("warning")));
        lines.extend(troubles.iter().map(text).chain(stalls(&status["frontier"])));
        lines
    })?;
    Ok((!troubles.is_empty()).into())
}
