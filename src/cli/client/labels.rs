//! Labels on the command line, and cancelling by them.

use std::io::{Write, stderr, stdin};

use anyhow::{Context, anyhow};
use serde::Serializer;

use super::connection::ApiClient;
use crate::cli::error::CliError;
use crate::rules::Labels;
use crate::wire::outgoing::labels_view;

/// Checks one `NAME=VALUE`.
pub fn label(text: &str) -> Result<String, String> {
    Labels::parse(&[text]).map(|_| text.to_owned()).map_err(|refusal| refusal.message)
}

/// Writes them as a JSON object, which has a name twice if they do.
pub fn as_object<S: Serializer>(labels: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    let parsed = labels.iter().flat_map(|label| Labels::parse(&[label]));
    serializer.collect_map(parsed.flat_map(|labels| labels_view(&labels)))
}

pub fn in_query(labels: &[String]) -> impl Iterator<Item = (&str, Option<&str>)> {
    labels.iter().map(|label| ("label", Some(label.as_str())))
}

fn count_waiting(api: &ApiClient, labels: &[String]) -> Result<u64, CliError> {
    let (mut count, mut next) = (0, None::<String>);
    loop {
        let own = [("state", Some("waiting")), ("count", Some("true")), ("after", next.as_deref())];
        let page = api.get("activities", &Vec::from_iter(in_query(labels).chain(own)))?.value;
        count += page["count"].as_u64().unwrap_or(0);
        next = page["next"].as_str().map(str::to_owned);
        if next.is_none() {
            return Ok(count);
        }
    }
}

pub fn cancel(
    api: &ApiClient,
    labels: &[String],
    reason: Option<&str>,
    is_sure: bool,
) -> Result<(), CliError> {
    let count = count_waiting(api, labels)?;
    let activities =
        format!("{count} waiting {}", if count == 1 { "activity" } else { "activities" });
    if !is_sure {
        let mut answer = String::new();
        write!(stderr(), "This cancels {activities} for good. Go on? [y/N] ")
            .context("cannot ask")?;
        stdin().read_line(&mut answer).context("cannot read the answer")?;
        if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
            return Err(anyhow!("nothing was cancelled; answer y, or add --yes").into());
        }
    }
    let query = Vec::from_iter(in_query(labels).chain([("reason", reason)]));
    let answer = api.call("DELETE", "activities", &query, &[])?;
    api.print(&answer, |_| vec![format!("The cancel of {activities} is sent.")])
}
