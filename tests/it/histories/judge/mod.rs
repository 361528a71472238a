//! Whether the messages of one history are among those that the guarantees allow. It does no I/O.
//!
//! They must be the model's, whole. The only freedom is that an activity may end without records
//! that it did not have to be sure of, which `races` works out.

mod races;
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::comparison::difference;
use super::model::{self, Input, NEVER, Periods, is_completion};
use crate::support::time::Ms;

/// A record, and its way to Kafka by the clock that also gave its timestamp.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub input: Input,
    pub sent: Ms,
    pub acknowledged: Ms,
}

#[derive(Clone, Debug, Default)]
pub struct Published {
    /// Completions and notices. Those of one activity id in one topic must be in their order.
    pub messages: Vec<Value>,
    /// The records that got a dead letter, each as `topic/partition/offset`.
    pub dead_letters: HashSet<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub periods: Periods,
    /// With `transactions = false`, any message may come again unchanged.
    pub is_at_least_once: bool,
    /// When the service first started. No activity may miss a record that was in Kafka by then.
    pub started: Ms,
}

impl Terms {
    /// The service ran before the first record was sent.
    pub fn live(periods: Periods) -> Self {
        Self { periods, is_at_least_once: false, started: Ms::MIN }
    }

    /// The service started after the last record was acknowledged.
    pub fn backlog(periods: Periods) -> Self {
        Self { started: Ms::MAX, ..Self::live(periods) }
    }
}

#[derive(Debug)]
pub struct Violation {
    pub activity: String,
    pub account: String,
}

/// One for each activity id whose messages are not allowed.
///
/// All input must have been applied, and every timer must have fired. The cost grows with the
/// square of the history's length, so judge histories that share no id, key or label separately.
pub fn violations(history: &[Delivery], published: &Published, terms: Terms) -> Vec<Violation> {
    let mut sorted = Vec::from_iter(history);
    sorted.sort_by_key(|one| one.input.order());
    let expected = model::messages(sorted.iter().map(|one| &one.input), terms.periods, NEVER);

    let mut by_id = BTreeMap::<_, (Vec<Value>, Vec<Value>)>::new();
    let id_of = |message: &Value| message["activity_id"].as_str().unwrap_or_default().to_owned();
    for message in &published.messages {
        let (found, _) = by_id.entry(id_of(message)).or_default();
        let may_repeat = terms.is_at_least_once || published.has_dead_letter_for(message);
        if !(may_repeat && found.contains(message)) {
            found.push(message.clone());
        }
    }
    for message in expected {
        by_id.entry(id_of(&message)).or_default().1.push(message);
    }

    let mut violations = shared_ids(&published.messages);
    for (id, (found, expected)) in by_id {
        let Some(how) = mismatch(&found, expected) else { continue };
        if !races::explain(&sorted, &id, &found, terms) {
            let account = format!("{how}{}", listing(&sorted, &id, &found));
            violations.push(Violation { activity: id, account });
        }
    }
    violations
}

impl Published {
    fn has_dead_letter_for(&self, message: &Value) -> bool {
        let source = &message["source"];
        let Some(topic) = source["topic"].as_str() else { return false };
        let address = format!("{topic}/{}/{}", source["partition"], source["offset"]);
        message["type"] == "command-refused" && self.dead_letters.contains(&address)
    }
}

/// Completions and notices have a topic each, and so no order between them.
fn mismatch(found: &[Value], mut expected: Vec<Value>) -> Option<String> {
    let mut found = found.to_vec();
    for messages in [&mut found, &mut expected] {
        messages.sort_by_key(|message| !is_completion(message));
    }
    difference(found, expected)
}

/// Readers drop repeats by `id`, so they would lose a message that had the `id` of another.
fn shared_ids(messages: &[Value]) -> Vec<Violation> {
    let mut firsts = HashMap::new();
    let clash = |message| {
        let first: &Value = firsts.entry(Value::get(message, "id")?.as_str()?).or_insert(message);
        (first != message).then(|| Violation {
            activity: message["activity_id"].as_str().unwrap_or_default().to_owned(),
            account: format!("one id, two messages:\n  {first}\n  {message}\n"),
        })
    };
    messages.iter().filter_map(clash).collect()
}

/// The records that bear on `id`, and what was published about it.
fn listing(sorted: &[&Delivery], id: &str, found: &[Value]) -> String {
    let records = races::relevant(sorted, id).into_iter().map(|place| {
        let Delivery { input, sent, acknowledged } = sorted[place];
        let Input { time, topic, partition, offset, json } = input;
        let (sent, acknowledged) = (sent - time, acknowledged - time);
        format!("  {time} {topic}/{partition}/{offset} sent {sent:+}, acknowledged {acknowledged:+}: {json}\n")
    });
    let messages = found.iter().map(|message| format!("  {message}\n"));
    format!("input:\n{}published:\n{}", String::from_iter(records), String::from_iter(messages))
}
