//! Comparing messages whole.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use serde_json::{Value, json};

/// Drops the opaque fields, and sorts the lists whose order is not promised.
pub fn normal_form(mut message: Value) -> Value {
    let fields = message.as_object_mut().unwrap();
    fields.retain(|name, _| !["id", "next_cursor", "message"].contains(&name.as_str()));
    let sort = |list: &mut Value| {
        if let Value::Array(items) = list {
            items.sort_by_key(Value::to_string);
        }
    };
    fields.get_mut("missing").map(sort);
    if let Some(Value::Array(amendments)) = fields.get_mut("amendments") {
        amendments
            .iter_mut()
            .flat_map(|one| one.as_object_mut().unwrap().values_mut())
            .for_each(sort);
    }
    if let Some(before) = message.pointer_mut("/reminder/before") {
        *before = before.as_str().unwrap().parse::<SignedDuration>().unwrap().to_string().into();
    }
    message
}

/// Each id's own messages in their order, and then its refusals, which have no order.
fn by_id(messages: Vec<Value>) -> BTreeMap<String, Vec<Value>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for message in messages.into_iter().map(normal_form) {
        all.entry(message["activity_id"].as_str().unwrap().to_owned()).or_default().push(message);
    }
    for own in all.values_mut() {
        own.sort_by_key(|message| message.get("source").map(Value::to_string));
    }
    all
}

/// How the first message that differs does so. Its first line has only the names of the fields.
pub fn difference(found: Vec<Value>, expected: Vec<Value>) -> Option<String> {
    let (found, expected) = (by_id(found), by_id(expected));
    let id = found.keys().chain(expected.keys()).find(|id| found.get(*id) != expected.get(*id))?;
    let [found, expected] = [&found, &expected].map(|all| all.get(id).cloned().unwrap_or_default());
    let place = found.iter().zip(&expected).take_while(|(one, other)| one == other).count();
    let pair = [found, expected].map(|own| own.get(place).cloned().unwrap_or(json!({})));
    let mut names =
        BTreeSet::from_iter(pair.iter().flat_map(|one| one.as_object().unwrap().keys()));
    names.retain(|name| pair[0][name] != pair[1][name]);
    if names.iter().any(|name| *name == "type") {
        // They are different messages, and the other fields would only hide that.
        names.retain(|name| *name == "type");
    }
    let lines = names
        .iter()
        .map(|name| format!("  {name}: {}\n    model: {}\n", pair[0][name], pair[1][name]));
    Some(format!(
        "{names:?} differ\nin message {} about {id}:\n{}",
        place + 1,
        String::from_iter(lines)
    ))
}

/// Fails unless the histories have led to every kind of ending and notice.
pub fn assert_varied<'a>(messages: impl Iterator<Item = &'a Value>) {
    let kinds = BTreeSet::from_iter(
        messages.flat_map(|one| [one["type"].as_str(), one["outcome"].as_str()]),
    );
    for kind in
        ["satisfied", "cancelled", "deadline", "reminder", "deadline-passed", "command-refused"]
    {
        assert!(kinds.contains(&Some(kind)), "the histories are too thin: none has {kind}");
    }
}
