//! Reads a command.

use super::fields::{Shape, either};
use super::json::{self, Kind, Node};
use super::values::{array, boolean, expected, identifier, labels, time};
use super::{ParseError, digest, records};
use crate::base::{Digest, Json, Millis, Text};
use crate::rules::{
    Amend, Cancel, CancelLabelled, Command, DeadlineSpec, Due, Limits, Register, Since, Template,
    Waits,
};

/// The most reminders in one deadline, and in one definition.
pub const MAX_REMINDERS: usize = 100;
/// The most bytes in the `reason` of a cancel or an amendment.
pub const MAX_REASON_SIZE: usize = 4096;

const VERB: Shape<1> = Shape { what: "a command", names: ["command"] };
const SUBJECT: Shape<1> = Shape { what: "a command", names: ["activity_id"] };
const CANCEL: Shape<4> =
    Shape { what: "a cancel", names: ["command", "activity_id", "reason", "labels"] };
const REGISTER: Shape<15> = Shape {
    what: "a registration",
    names: [
        "command",
        "activity_id",
        "definition",
        "wdos",
        "events",
        "need",
        "context",
        "lookback",
        "since",
        "deadline",
        "cancel_on",
        "cursor",
        "labels",
        "open",
        "exact",
    ],
};
const AMEND: Shape<12> = Shape {
    what: "an amendment",
    names: [
        "command",
        "activity_id",
        "id",
        "by",
        "reason",
        "add",
        "into",
        "lookback",
        "remove",
        "waive",
        "deadline",
        "seal",
    ],
};
const DEADLINE: Shape<4> =
    Shape { what: "a deadline", names: ["after", "at", "complete", "reminders"] };

/// Reads a record of the commands topic.
pub fn read_command(value: &[u8], limits: &Limits) -> Result<Command, ParseError> {
    let root = json::parse(value)?;
    command(root, limits).map_err(|error| {
        let id = SUBJECT.read_known(root).ok().and_then(|[id]| activity_id(root, id, limits).ok());
        ParseError { activity_id: id, ..error }
    })
}

/// Whether a message that came without a topic is meant as a command rather than an event.
/// An event may have any other field, so one with a match key needs a real verb to be a command.
pub fn is_command(value: &[u8]) -> bool {
    const KEYS: Shape<2> = Shape { what: "an event", names: ["match_key", "primary_event_data"] };
    let Ok(root) = json::parse(value) else { return false };
    let verb = VERB.read_known(root).ok().and_then(|[verb]| verb?.string());
    matches!(verb.as_deref(), Some("register" | "amend" | "cancel"))
        || ((VERB.is_in(root) || SUBJECT.is_in(root)) && !KEYS.is_in(root))
}

fn command(root: Node<'_>, limits: &Limits) -> Result<Command, ParseError> {
    const VERBS: &str = r#""register", "amend" or "cancel""#;
    root.check_nesting(limits)?;
    let Some(verb) = VERB.first(root) else {
        VERB.read_known(root)?;
        return Err(VERB.absent(root, "command", &format!("set that field to {VERBS}")));
    };
    match verb.string().as_deref() {
        Some("register") => Ok(Command::Register(Box::new(register(root, limits)?))),
        Some("amend") => Ok(Command::Amend(Box::new(amend(root, limits)?))),
        Some("cancel") => cancel(root, limits),
        _ => Err(expected(verb, "command", VERBS)),
    }
}

fn activity_id(root: Node<'_>, id: Option<Node<'_>>, limits: &Limits) -> Result<Text, ParseError> {
    let remedy = "add it to the value, as the record key is not read";
    let id = id.ok_or_else(|| SUBJECT.absent(root, "activity_id", remedy))?;
    identifier(id, "activity_id", limits)
}

fn cancel(root: Node<'_>, limits: &Limits) -> Result<Command, ParseError> {
    let [_, id, given, named] = CANCEL.read(root)?;
    either(("activity_id", id), ("labels", named))?;
    let Some(named) = named else {
        let activity_id = activity_id(root, id, limits)?;
        return Ok(Command::Cancel(Cancel { activity_id, reason: given.map(reason).transpose()? }));
    };
    // A label that is null would otherwise widen the cancel.
    let labels = labels(named, false)?;
    if labels.is_empty() {
        let message = "a cancel with no labels would end every activity; give at least one";
        return Err(ParseError::invalid(named, message));
    }
    Ok(Command::CancelLabelled(CancelLabelled { labels, reason: given.map(reason).transpose()? }))
}

fn amend(root: Node<'_>, limits: &Limits) -> Result<Amend, ParseError> {
    let [_, subject, id, by, why, add, into, lookback, remove, waive, due, seal] =
        AMEND.read(root)?;
    let activity_id = activity_id(root, subject, limits)?;
    let id =
        id.ok_or_else(|| AMEND.absent(root, "id", "add one, which makes it safe to send again"))?;
    if [add, remove, waive, due, seal].iter().all(Option::is_none) {
        let message = "the amendment changes nothing; give add, remove, waive, deadline or seal";
        return Err(ParseError::invalid(root, message));
    } else if let Some(node) = into.or(lookback).filter(|_| add.is_none()) {
        return Err(ParseError::invalid(
            node,
            "into and lookback go with add; add that, or remove them",
        ));
    }
    let added = add.map(|list| records::read(list, "add", None, limits)).transpose()?;
    let records::MemberList { records, nested } =
        added.map(|(_, members)| members).unwrap_or_default();
    let name =
        |node: Option<Node<'_>>, what| node.map(|node| identifier(node, what, limits)).transpose();
    let targets = |list: Option<Node<'_>>, what| {
        list.map_or(Ok(Vec::new()), |list| records::targets(list, what, limits))
    };
    Ok(Amend {
        activity_id,
        id: identifier(id, "id", limits)?,
        by: name(by.filter(|node| node.text() != "\"\""), "by")?,
        reason: why.map(reason).transpose()?,
        add: records,
        add_nested: nested,
        into: name(into, "into")?,
        lookback: lookback.map_or(Ok(Millis(0)), |node| time(node, "lookback"))?,
        remove: targets(remove, "remove")?,
        waive: targets(waive, "waive")?,
        deadline: due
            .map(|node| (node.text() != "false").then(|| deadline(node)).transpose())
            .transpose()?,
        seal: seal.map_or(Ok(false), |node| boolean(node, "seal"))?,
        firing: None,
    })
}

fn reason(node: Node<'_>) -> Result<Text, ParseError> {
    let reason = node.string().ok_or_else(|| expected(node, "reason", "a string"))?;
    if reason.len() > MAX_REASON_SIZE {
        let size = reason.len();
        let message = format!("reason has {size} bytes; shorten it to {MAX_REASON_SIZE}");
        return Err(ParseError::past_limit(node, message));
    }
    Ok(Text::new(reason))
}

fn register(root: Node<'_>, limits: &Limits) -> Result<Register, ParseError> {
    let [
        _,
        id,
        definition,
        wdos,
        events,
        need,
        context,
        lookback,
        since,
        due,
        cancel_on,
        cursor,
        named,
        open,
        exact,
    ] = REGISTER.read(root)?;
    let activity_id = activity_id(root, id, limits)?;
    either(("definition", definition), ("events", events))?;
    let template = match (definition, events) {
        (Some(name), _) => from_definition(name, wdos, need, limits)?,
        (_, Some(events)) => inline(events, need, wdos, limits)?,
        _ => {
            let message = "a registration needs events, or a definition with its wdos; add one";
            return Err(ParseError::invalid(root, message));
        }
    };
    either(("lookback", lookback), ("cursor", cursor))?;
    either(("since", since), ("cursor", cursor))?;
    let since = match either(("lookback", lookback), ("since", since))? {
        Some(node) if lookback.is_some() => Some(Since::Lookback(time(node, "lookback")?)),
        Some(node) => Some(Since::Instant(time(node, "since")?)),
        None => None,
    };
    let cancel_on =
        cancel_on.map(|list| records::read(list, "cancel_on", None, limits)).transpose()?;
    let cancel_on = cancel_on.map(|(_, members)| members).unwrap_or_default();
    let mut register = Register {
        activity_id,
        template,
        context: context.map(|node| bounded_context(node, limits)).transpose()?,
        since,
        deadline: due.map(deadline).transpose()?,
        cursor: cursor.map(|node| time(node, "cursor")).transpose()?,
        cancel_on: cancel_on.records,
        cancel_on_nested: cancel_on.nested,
        labels: named.map(|node| labels(node, true)).transpose()?.unwrap_or_default(),
        open: open.map_or(Ok(false), |node| boolean(node, "open"))?,
        exact: exact.map_or(Ok(false), |node| boolean(node, "exact"))?,
        digest: Digest::default(),
    };
    register.digest = digest::of(&register);
    Ok(register)
}

fn from_definition(
    name: Node<'_>,
    wdos: Option<Node<'_>>,
    need: Option<Node<'_>>,
    limits: &Limits,
) -> Result<Template, ParseError> {
    if let Some(need) = need {
        let message = "need goes with events, as a definition has wait-on-all-events; remove it";
        return Err(ParseError::invalid(need, message));
    }
    let wdos = match wdos {
        Some(node) if node.kind() == Kind::Object => node.minified(),
        Some(node) => return Err(expected(node, "wdos", "an object with a member for each WDO")),
        None => Json::const_new("{}"),
    };
    Ok(Template::Definition { name: identifier(name, "definition", limits)?, wdos })
}

fn inline(
    events: Node<'_>,
    need: Option<Node<'_>>,
    wdos: Option<Node<'_>>,
    limits: &Limits,
) -> Result<Template, ParseError> {
    if let Some(wdos) = wdos {
        let message = "wdos goes with a definition, not with events; remove it, or use context";
        return Err(ParseError::invalid(wdos, message));
    }
    let (need, records::MemberList { records, nested }) =
        records::read(events, "events", need, limits)?;
    Ok(Template::Inline(Waits { need, records, nested, reminders: Vec::new() }))
}

fn bounded_context(node: Node<'_>, limits: &Limits) -> Result<Json, ParseError> {
    let context = node.minified();
    if context.len() > limits.context_size {
        let message = format!(
            "context has {} bytes, and max_context_size is {}; pass a reference to the data, or \
             raise the setting",
            context.len(),
            limits.context_size
        );
        return Err(ParseError::past_limit(node, message));
    }
    Ok(context)
}

fn deadline(node: Node<'_>) -> Result<DeadlineSpec, ParseError> {
    if node.kind() != Kind::Object {
        return Err(expected(node, "deadline", r#"an object such as {"after": "2h"}"#));
    }
    let [after, at, complete, before] = DEADLINE.read(node)?;
    let due = match either(("after", after), ("at", at))? {
        Some(span) if after.is_some() => Due::After(time(span, "the deadline's after")?),
        Some(instant) => Due::At(time(instant, "the deadline's at")?),
        None => {
            let message = "a deadline needs after, a duration, or at, an instant; add one";
            return Err(ParseError::invalid(node, message));
        }
    };
    Ok(DeadlineSpec {
        due,
        complete: complete.map_or(Ok(true), |node| boolean(node, "complete"))?,
        reminders: before.map_or(Ok(Vec::new()), reminders)?,
    })
}

fn reminders(list: Node<'_>) -> Result<Vec<Millis>, ParseError> {
    if let Some(excess) = array(list, "reminders")?.nth(MAX_REMINDERS) {
        let message = format!("a deadline has at most {MAX_REMINDERS} reminders; remove some");
        return Err(ParseError::past_limit(excess, message));
    }
    list.items().map(|node| time(node, "a reminder")).collect()
}

#[cfg(test)]
mod tests;
