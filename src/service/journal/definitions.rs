//! Loading definitions into the journal and the store, and checking that the store kept them.

use tracing::{info, warn};

use super::loss::declare_lost;
use super::records::{Journal, JournalRecord};
use crate::curam::Definition;
use crate::kafka::Sink;
use crate::service::ServiceError;
use crate::store::{DefinitionId, Load, Store};

pub async fn load_definitions(
    store: &mut Store,
    sink: &mut dyn Sink,
    definitions: &[Definition],
    how: Load,
) -> Result<(), ServiceError> {
    sink.send(
        &definitions
            .iter()
            .map(|d| JournalRecord::Content(d.clone()).message())
            .collect::<Vec<_>>(),
    )?;
    let mut records = Vec::new();
    for definition in definitions {
        for name in definition.names() {
            if store.define(name, definition, how).await? {
                records.push(
                    JournalRecord::Named { name: name.clone(), id: DefinitionId::of(definition) }
                        .message(),
                );
            } else {
                warn!(
                    "the definition {name:?} was replaced since this content was loaded, and stays as it is"
                );
            }
        }
    }
    store.make_durable().await?;
    sink.send(&records)?;
    if !definitions.is_empty() {
        info!("loaded {} definitions", definitions.len());
    }
    Ok(())
}

/// Makes sure that the store has every load in `journal`, which was read before it. No offset
/// shows the loss of a load, and registrations would be resolved against older content.
pub async fn verify_definitions(store: &mut Store, journal: &Journal) -> Result<(), ServiceError> {
    let names: Vec<_> = journal.names.iter().map(|(name, _)| name.as_str()).collect();
    let mut loads = journal.names.iter().zip(store.definition_versions(&names).await?);
    match loads.find(|((_, id), versions)| !versions.contains(id)) {
        Some(((name, _), _)) => {
            Err(declare_lost(store, format!("it lacks a load of the definition {name:?}")).await)
        }
        None => Ok(()),
    }
}
