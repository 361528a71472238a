//! Loading and listing definitions.

use super::session::{ApiResult, ApiSession, invalid};
use crate::curam::{self, Definition};
use crate::kafka::Kafka;
use crate::rules::Need;
use crate::service::journal::load_definitions;
use crate::store::{DefinitionId, Load};
use crate::wire::api::{DefinedEvent, DefinitionView, Definitions};
use crate::wire::outgoing::to_json;

fn describe(definition: &Definition) -> DefinitionView {
    let events = definition.describe_events().map(|(class, kind, match_key)| DefinedEvent {
        event_class: class.to_string(),
        event_type: kind.to_string(),
        match_key,
    });
    DefinitionView {
        name: definition.name.to_string(),
        version: hex::encode(DefinitionId::of(definition).version()),
        need: if definition.need() == Need::All { "all" } else { "any" },
        events: events.collect(),
    }
}

impl ApiSession<'_> {
    /// Loads a file's content. Unlike at start-up, this may bring back content that was replaced.
    pub async fn load_definitions(&mut self, stem: &str, xml: &[u8]) -> ApiResult {
        if stem.contains('/') {
            return Err(invalid("a definition's name is a file's stem, and has no slash"));
        }
        let loaded = curam::parse(&format!("{stem}.xml"), xml, self.limits());
        let warnings: Vec<_> = loaded.diagnostics.iter().map(ToString::to_string).collect();
        if loaded.has_errors() {
            return Err(invalid(warnings.join("; ")));
        }
        let mut sink = self.service.kafka.sink();
        load_definitions(self.store().await?, &mut *sink, &loaded.definitions, Load::Always)
            .await?;
        Ok(to_json(&Definitions {
            definitions: loaded.definitions.iter().map(describe).collect(),
            warnings,
        }))
    }

    pub async fn definitions(&mut self) -> ApiResult {
        let store = self.store().await?;
        let names = store.definition_names().await?;
        let mut definitions = Vec::new();
        for (name, id) in names
            .iter()
            .zip(store.definition_ids(&names.iter().map(|n| n.as_str()).collect::<Vec<_>>()).await?)
        {
            let Some(id) = id else { continue };
            definitions.push(DefinitionView {
                name: name.to_string(),
                ..describe(&store.definition(id).await?)
            });
        }
        // `stem:id` is listed only where the stem does not say the same.
        definitions.dedup_by(|alias, stem| alias.version == stem.version);
        Ok(to_json(&Definitions { definitions, warnings: Vec::new() }))
    }
}
