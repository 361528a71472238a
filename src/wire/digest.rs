//! The fingerprint of what a registration says, as opposed to how it is written.
//!
//! Digests are stored, so what is hashed here is a format: changing it turns the repeat of a
//! registration into a conflict. Each part has a tag and an absent part adds nothing, which lets
//! a new field join without changing the digests of commands that lack it.

use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::json::{Tokens, integer, unescape};
use crate::base::Digest;
use crate::rules::{Due, MemberForm, MemberSpec, Need, Register, Since, Template, WaitRecord};

/// Integers up to this long equal their string in `wdos`. It is no setting, as a digest must
/// not depend on one.
const LONGEST_INTEGER: usize = 512;

pub fn of(register: &Register) -> Digest {
    let Register {
        activity_id,
        template,
        context,
        since,
        deadline,
        cursor,
        cancel_on,
        cancel_on_nested,
        labels,
        open,
        exact,
        digest: _,
    } = register;
    let mut parts = HashInput(Vec::with_capacity(256));
    parts.add(b'i', activity_id.as_bytes());
    match template {
        Template::Inline(waits) => {
            parts.add_group(waits.need, &waits.records, &waits.nested);
        }
        Template::Definition { name, wdos } => {
            parts.add(b'd', name.as_bytes());
            parts.add(b'w', &json_hash(wdos, JsonReading::AsKeys));
        }
    }
    if let Some(context) = context {
        parts.add(b'c', &json_hash(context, JsonReading::Exact));
    }
    match since {
        Some(Since::Lookback(span)) => parts.add(b'l', &span.0.to_le_bytes()),
        Some(Since::Instant(instant)) => parts.add(b's', &instant.0.to_le_bytes()),
        None => {}
    }
    if let Some(deadline) = deadline {
        match deadline.due {
            Due::After(span) => parts.add(b'a', &span.0.to_le_bytes()),
            Due::At(instant) => parts.add(b't', &instant.0.to_le_bytes()),
        }
        parts.add(b'f', &[u8::from(deadline.complete)]);
        parts.add_set(b'r', deadline.reminders.iter().map(|span| span.0.to_le_bytes()).collect());
    }
    cursor.iter().for_each(|cursor| parts.add(b'u', cursor.to_string().as_bytes()));
    parts.add_set(b'x', member_hashes(cancel_on, cancel_on_nested));
    for (name, value) in labels.all() {
        parts.add(b'L', name.as_bytes());
        parts.add(b'V', value.as_bytes());
    }
    if *open {
        parts.add(b'o', &[]);
    }
    if *exact {
        parts.add(b'E', &[]);
    }
    parts.hash()
}

/// Tagged byte strings, each with its length, so that no two sequences run together.
struct HashInput(Vec<u8>);

impl HashInput {
    fn add(&mut self, tag: u8, bytes: &[u8]) {
        self.0.push(tag);
        self.0.extend((bytes.len() as u64).to_le_bytes());
        self.0.extend(bytes);
    }

    fn add_set<const N: usize>(&mut self, tag: u8, mut items: Vec<[u8; N]>) {
        items.sort_unstable();
        items.dedup();
        if !items.is_empty() {
            self.add(tag, items.as_flattened());
        }
    }

    fn add_group(&mut self, need: Need, records: &[WaitRecord], nested: &[MemberSpec]) {
        match need {
            Need::All => {}
            Need::Any => self.add(b'n', &1u32.to_le_bytes()),
            Need::Quorum(count) => self.add(b'n', &count.to_le_bytes()),
        }
        self.add_set(b'e', member_hashes(records, nested));
    }

    fn hash(&self) -> Digest {
        xxh3_128(&self.0).to_le_bytes()
    }
}

fn member_hashes(records: &[WaitRecord], nested: &[MemberSpec]) -> Vec<Digest> {
    let mut hashes = record_hashes(records);
    hashes.extend(nested.iter().map(member_hash));
    hashes
}

fn member_hash(MemberSpec { name, form, place: _ }: &MemberSpec) -> Digest {
    let mut parts = HashInput(Vec::new());
    parts.add(b'm', name.as_deref().unwrap_or_default().as_bytes());
    match form {
        MemberForm::Record(record, tally) => {
            parts.add_set(b'r', record_hashes(std::slice::from_ref(record)));
            parts.add(b'y', &postcard::to_stdvec(tally).expect("plain values can be encoded"));
        }
        MemberForm::Group { need, records, nested } => parts.add_group(*need, records, nested),
        MemberForm::Sequence(steps) => {
            parts.add(b's', Vec::from_iter(steps.iter().map(member_hash)).as_flattened());
        }
        MemberForm::Quiet(length, records) => {
            parts.add(b'q', &length.0.to_le_bytes());
            parts.add_set(b'e', record_hashes(records));
        }
    }
    parts.hash()
}

fn record_hashes(records: &[WaitRecord]) -> Vec<Digest> {
    let mut parts = HashInput(Vec::with_capacity(if records.is_empty() { 0 } else { 128 }));
    let hash = |WaitRecord { key, filter }: &WaitRecord| {
        parts.0.clear();
        parts.add(b'c', key.event_class.as_bytes());
        parts.add(b't', key.event_type.as_bytes());
        parts.add(b'k', key.match_key.as_bytes());
        if let Some(filter) = filter {
            parts.add(b'w', filter.as_bytes());
        }
        parts.hash()
    };
    records.iter().map(hash).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum JsonReading {
    /// For JSON that is handed back: every digit and every `null` matters.
    Exact,
    /// For JSON that only yields match keys: an integer equals its string, and a member that is
    /// `null` is absent.
    AsKeys,
}

/// Hashes each value from the hashes of its children, so that the text is read only once.
fn json_hash(json: &str, reading: JsonReading) -> Digest {
    let hash = |kind: u8, bytes: &[u8]| xxh3_128_with_seed(bytes, kind.into()).to_le_bytes();
    let null = hash(b'=', b"null");
    // The children of every open container, and where each container's children start.
    let mut hashes: Vec<Digest> = Vec::new();
    let mut open = Vec::new();
    for token in Tokens::new(json) {
        match token.as_bytes() {
            b":" | b"," => {}
            b"[" | b"{" => open.push(hashes.len()),
            [close @ (b']' | b'}')] => {
                let start = open.pop().unwrap_or_default();
                let mut end = hashes.len();
                if *close == b'}' {
                    let (members, _) = hashes[start..].as_chunks_mut::<2>();
                    let absent = |value: &Digest| reading == JsonReading::AsKeys && *value == null;
                    // Stable, because the order of members with one name has a meaning.
                    members.sort_by_key(|[name, value]| (absent(value), *name));
                    end = start + 2 * members.partition_point(|[_, value]| !absent(value));
                }
                let container = hash(*close, hashes[start..end].as_flattened());
                hashes.truncate(start);
                hashes.push(container);
            }
            [b'-' | b'0'..=b'9', ..]
                if reading == JsonReading::AsKeys
                    && let Ok(digits) = integer(token, LONGEST_INTEGER) =>
            {
                hashes.push(hash(b'"', digits.as_bytes()));
            }
            literal => hashes.push(match unescape(token) {
                Some(text) => hash(b'"', text.as_bytes()),
                None => hash(b'=', literal),
            }),
        }
    }
    hashes.pop().unwrap_or(null)
}

#[cfg(test)]
mod tests;
