//! Commands and pending events as bytes.

use super::{Symbols, ValueDecoder, ValueEncoder};
use crate::base::Timestamp;
use crate::base::{EventKey, Occurrence};
use crate::rules::{Action, KeyedEvent, Paging, TimedCommand};
use crate::store::StoreError;

/// The first byte of a command.
const CANCEL: u8 = 0;
const REGISTER: u8 = 1;
const UNFIT: u8 = 2;
const AMEND: u8 = 3;

impl ValueEncoder<'_> {
    pub fn command(&mut self, command: &TimedCommand, symbols: &Symbols) {
        let TimedCommand { time, source, firing, action } = command;
        match action {
            // Its head has the rest.
            Action::Register(activity) => {
                self.put(&REGISTER);
                self.activity(activity, Paging::default(), symbols);
                if firing.is_none() {
                    self.name(&source.partition.topic, "", symbols);
                }
                return;
            }
            Action::Cancel { reason, labels } => self.put(&(CANCEL, reason, labels)),
            Action::Unfit(unfit) => self.put(&(UNFIT, unfit)),
            Action::Amend(amend) => self.put(&(AMEND, amend)),
        }
        self.put(&(time, firing));
        self.source(source, symbols);
    }

    pub fn pending_event(
        &mut self,
        (key, event, is_applied): (&EventKey, &Occurrence, bool),
        base: Timestamp,
        symbols: &Symbols,
    ) {
        self.key(key, symbols);
        self.put(&is_applied);
        self.time(event.time, base);
        self.event(event, false, symbols);
    }
}

impl ValueDecoder<'_> {
    pub fn command(&mut self, symbols: &Symbols) -> Result<TimedCommand, StoreError> {
        let action = match self.take()? {
            REGISTER => {
                let activity = self.activity(symbols)?;
                let head = &activity.head;
                let firing = head.triggered.as_ref().map(|own| Box::new(own.firing.clone()));
                let topic = if firing.is_none() { self.name(symbols)?.0 } else { "".into() };
                let (time, source) =
                    (head.registered_at, head.registration.source(firing.as_deref(), &topic));
                return Ok(TimedCommand {
                    time,
                    source,
                    firing,
                    action: Action::Register(activity),
                });
            }
            CANCEL => Action::Cancel { reason: self.take()?, labels: self.take()? },
            UNFIT => Action::Unfit(self.take()?),
            AMEND => Action::Amend(self.take()?),
            _ => return Err(StoreError::Corrupt("a command")),
        };
        let (time, firing) = self.take()?;
        Ok(TimedCommand { time, firing, source: self.source(symbols)?, action })
    }

    /// The time of the registration that comes next, if a registration does.
    pub fn time_of_registration(&mut self) -> Result<Option<Timestamp>, StoreError> {
        (self.take::<u8>()? == REGISTER).then(|| self.registered_at()).transpose()
    }

    pub fn pending_event(
        &mut self,
        base: Timestamp,
        symbols: &Symbols,
    ) -> Result<KeyedEvent, StoreError> {
        let (key, is_applied, time) = (self.key(symbols)?, self.take()?, self.time(base)?);
        Ok(KeyedEvent { key, is_applied, event: self.event(time, symbols)? })
    }
}
