//! What a record has besides its value: a topic, and so a source, a key and headers.

use std::cell::RefCell;

use crate::cli::error::CliError;
use crate::domain::wording::{quote, suggestion};
use crate::domain::{Event, Limits};
use crate::kafka::Header;
use crate::settings::Settings;
use crate::wire::ParseError;
use crate::wire::sources::{Decoder, Parts};

#[derive(Debug, clap::Args)]
pub struct RecordArgs {
    /// Read each message as a record of this event topic, by its source in the settings
    #[arg(long, value_name = "TOPIC")]
    topic: Option<String>,

    /// The record key that the events will be sent with
    #[arg(long, value_name = "KEY")]
    key: Option<String>,

    /// A header that they will be sent with; repeat it for more
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<Header>,
}

fn header(text: &str) -> Result<Header, &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), Some(value.into())))
}

pub struct SampleRecord<'a> {
    args: &'a RecordArgs,
    decoder: Decoder,
}

impl<'a> SampleRecord<'a> {
    pub fn new(args: &'a RecordArgs, settings: &Settings) -> Result<Self, CliError> {
        let topics = settings.topics()?;
        let decoder = match &args.topic {
            None => Decoder::AUTO,
            Some(topic) if topics.events.contains(topic) || topics.is_matched(topic) => {
                settings.sources().decoder(topic).clone()
            }
            Some(topic) => {
                let remedy = suggestion(topic, &topics.events).unwrap_or_else(|| {
                    "; give --config a file with a source that names it, or whose pattern \
                     matches the whole name"
                        .to_owned()
                });
                let topic = quote(topic);
                return Err(CliError::Usage(format!("no source reads the topic {topic}{remedy}")));
            }
        };
        Ok(Self { args, decoder })
    }

    /// Whether the messages are known to be records of an event topic, whatever they look like.
    pub fn is_record(&self) -> bool {
        self.args.topic.is_some() || !self.args.headers.is_empty()
    }

    /// Gives the result, and the source's warnings.
    pub fn read(
        &self,
        value: Option<&[u8]>,
        limits: &Limits,
        events: &mut Vec<Event>,
    ) -> (Result<(), ParseError>, Vec<String>) {
        let key = self.args.key.as_deref().map(str::as_bytes);
        let (record, warnings) =
            (Parts { key, value, headers: &self.args.headers }, RefCell::default());
        (self.decoder.read_and_warn(record, limits, events, Some(&warnings)), warnings.into_inner())
    }
}
