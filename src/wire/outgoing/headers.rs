//! The headers that make a message a binary-mode CloudEvent, and carry a trace on.

use super::Content;
use crate::base::Timestamp;
use crate::rules::Trace;

pub struct Attributes<'a> {
    pub namespace: &'a str,
    pub id: &'a str,
    pub kind: &'a str,
    pub activity_id: &'a str,
    pub time: Option<Timestamp>,
    pub trace: Option<&'a Trace>,
}

impl Attributes<'_> {
    /// A message about the activity, still without its value.
    pub fn content(&self) -> Content {
        let headers = Vec::with_capacity(10);
        let mut content =
            Content { key: Some(self.activity_id.into()), value: Vec::new(), headers };
        content.add_header("content-type", "application/json");
        content.add_header("ce_specversion", "1.0");
        content.add_header("ce_id", self.id);
        content.add_header("ce_source", ["/eventwait/", self.namespace].concat());
        content.add_header("ce_type", ["eventwait.", self.kind].concat());
        // CloudEvents allows no control character in an attribute. The key and the value have the id.
        if !self.activity_id.contains(char::is_control) {
            content.add_header("ce_subject", self.activity_id);
        }
        if let Some(time) = self.time {
            content.add_header("ce_time", time.to_string());
        }
        if let Some(Trace { parent, state }) = self.trace {
            content.add_header("traceparent", parent.as_str());
            content.add_header("ce_traceparent", parent.as_str());
            if let Some(state) = state {
                content.add_header("tracestate", state.as_str());
                content.add_header("ce_tracestate", state.as_str());
            }
        }
        content
    }
}
