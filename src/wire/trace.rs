//! Reads the W3C trace context of a record.

use crate::rules::Trace;

/// The most that the standard asks a participant to pass on.
const STATE_SIZE: usize = 512;

/// The trace that `header` gives, under its plain names or those of CloudEvents. As the standard
/// says, one that is not well formed is ignored.
pub fn read_trace<'a>(header: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Trace> {
    let text =
        |names: [&str; 2]| str::from_utf8(names.into_iter().find_map(&header)?).ok().map(str::trim);
    let parent = text(["traceparent", "ce_traceparent"]).filter(|parent| is_parent(parent))?;
    let state = text(["tracestate", "ce_tracestate"]).filter(|state| {
        (1..=STATE_SIZE).contains(&state.len()) && state.bytes().all(|b| (b' '..=b'~').contains(&b))
    });
    Some(Trace { parent: parent.into(), state: state.map(Into::into) })
}

fn is_parent(text: &str) -> bool {
    let hex = |part: &str, length| {
        part.len() == length && part.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    };
    let id = |part: &str, length| hex(part, length) && part.contains(|c| c != '0');
    matches!(text.splitn(4, '-').collect::<Vec<_>>()[..],
        [version, trace, span, flags] if hex(version, 2) && version != "ff" && id(trace, 32) && id(span, 16) && hex(flags, 2))
}
