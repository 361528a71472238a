//! Turning events into the commands that their triggers give.

use std::slice;

use super::DecodedEvent;
use super::catalog::NamedDefinition;
use super::commands::action;
use crate::base::{Refusal, Text, Timestamp};
use crate::expr::KeyEvents;
use crate::kafka::Record;
use crate::rules::{Action, Command, CommandPlace, Firing, Firings, Slot, Template, TimedCommand};
use crate::service::journal::OutcomeSettings;
use crate::store::Fired;
use crate::wire::outgoing::{REPLAY_HEADER, TRIGGER_HEADER};

/// What one trigger made of one event.
pub struct TriggerCommand {
    pub firing: Firing,
    /// The time and the item of the event.
    pub time: Timestamp,
    item: u16,
    pub command: Result<Command, Refusal>,
}

/// A trigger's dead letter that is sent again only repeats its firings. Its events have counted.
pub fn replayed_firing(record: &Record) -> Option<&[u8]> {
    record.header(REPLAY_HEADER).and(record.header(TRIGGER_HEADER))
}

/// The commands for the event at the place `number` in `record`.
pub fn fire(
    OutcomeSettings { triggers, rules, .. }: &OutcomeSettings,
    record: &Record,
    (number, (key, event, _)): (usize, &DecodedEvent),
) -> Vec<TriggerCommand> {
    if triggers.is_empty() {
        return Vec::new();
    }
    let (events, only) = (KeyEvents::new(key, slice::from_ref(event)), replayed_firing(record));
    let only = only.map(Firings::parse);
    let concerned = (0..=u8::MAX).zip(triggers).filter(|(_, trigger)| trigger.is_on(key));
    let commands = concerned.filter_map(|(place, trigger)| {
        let firing = Firing {
            source: record.source.clone(),
            event: number.try_into().unwrap_or(u16::MAX),
            number: place,
            trigger: trigger.name.clone(),
        };
        if only.as_ref().is_some_and(|only| !only.contains(&firing)) {
            return None;
        }
        let command = trigger.command(&events, &firing, &rules.limits).transpose()?;
        Some(TriggerCommand { firing, time: event.time, item: event.item, command })
    });
    commands.collect()
}

/// Where the commands of one event go, for the case that it turns out to be a repeat.
pub fn fired(commands: &[TriggerCommand]) -> Option<Fired> {
    let ids =
        || commands.iter().filter_map(|one| one.command.as_ref().ok()).map(Command::activity_id);
    Some(Fired {
        number: commands.first()?.firing.event,
        activity_ids: ids().flatten().cloned().collect(),
        cancels_by_label: ids().any(|id| id.is_none()),
    })
}

impl TriggerCommand {
    /// About how many bytes it takes in memory, once it is built.
    pub(super) fn weight(&self) -> usize {
        let records = match &self.command {
            Ok(Command::Register(register)) => match &register.template {
                Template::Inline(waits) => waits.records.len() + waits.nested.len(),
                Template::Definition { wdos, .. } => wdos.len() / 8,
            },
            Ok(Command::Amend(amend)) => amend.add.len() + amend.add_nested.len(),
            _ => 0,
        };
        let context = if let Ok(Command::Register(one)) = &self.command {
            one.context.as_deref()
        } else {
            None
        };
        512 + records * size_of::<Slot>() / 2 + context.map_or(0, str::len)
    }

    /// As [`timed_command`](super::timed_command). One that could start no activity is refused whatever its id.
    pub fn into_timed(
        self,
        definition: Option<NamedDefinition>,
        settings: &OutcomeSettings,
    ) -> Result<(Option<Text>, TimedCommand), Refusal> {
        let Self { firing, time, item, command } = self;
        let (command, trigger) = (command?, &settings.triggers[usize::from(firing.number)]);
        let id = command.activity_id().cloned();
        let mut action =
            action(command, definition, (time, CommandPlace::of_firing(&firing)), &settings.rules);
        let is_fit = match &mut action {
            Action::Register(activity) => {
                activity.set_trigger((firing.clone(), item), trigger.rearm, &settings.rules)
            }
            Action::Unfit(unfit) => Err(unfit.refusal.clone()),
            Action::Cancel { .. } | Action::Amend(_) => Ok(()),
        };
        is_fit.map_err(|why| trigger.refusal(why))?;
        Ok((
            id,
            TimedCommand {
                time,
                source: firing.source.clone(),
                firing: Some(Box::new(firing)),
                action,
            },
        ))
    }
}
