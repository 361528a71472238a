//! What a person should see to, although the instance is ready.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use tracing::{info, warn};

use super::metrics::{Metrics, WarningGauges};
use crate::kafka::{Unreadable, UnreadableTopics};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    UnreadableTopic,
    SchemaRegistry,
}

impl Concern {
    const ALL: [Self; 2] = [Self::UnreadableTopic, Self::SchemaRegistry];

    fn as_str(self) -> &'static str {
        match self {
            Self::UnreadableTopic => "unreadable-topic",
            Self::SchemaRegistry => "schema-registry",
        }
    }
}

pub struct Warnings {
    texts: Mutex<BTreeMap<Concern, Vec<String>>>,
    unreadable: Mutex<UnreadableTopics>,
    gauges: WarningGauges,
}

impl Warnings {
    pub fn new(metrics: &Metrics) -> Self {
        let warnings = Self {
            texts: Mutex::default(),
            unreadable: Mutex::default(),
            gauges: metrics.warnings.clone(),
        };
        Concern::ALL.into_iter().for_each(|concern| warnings.set(concern, None));
        warnings
    }

    pub fn all(&self) -> Vec<String> {
        self.texts.lock().values().flatten().cloned().collect()
    }

    /// Replaces the warnings of one concern, and logs those that are new.
    pub fn set(&self, concern: Concern, texts: impl IntoIterator<Item = String>) {
        let texts: Vec<_> = texts.into_iter().collect();
        let old = self.texts.lock().insert(concern, texts.clone()).unwrap_or_default();
        self.gauges.get_or_create(&[("cause", concern.as_str())]).set(texts.len() as i64);
        texts.iter().filter(|text| !old.contains(text)).for_each(|text| warn!("{text}"));
        if texts.is_empty() && !old.is_empty() {
            info!("the {} warning no longer applies", concern.as_str());
        }
    }

    /// `failure` is why some records cannot get their schema, if they cannot.
    pub fn set_registry(&self, failure: Option<String>) {
        let text = |why| {
            format!(
                "records with a new schema wait, and so do deadlines and decisions that depend on \
                 order, because {why}"
            )
        };
        self.set(Concern::SchemaRegistry, failure.map(text));
    }

    pub fn unreadable(&self) -> UnreadableTopics {
        self.unreadable.lock().clone()
    }

    pub fn set_unreadable(&self, topics: UnreadableTopics) {
        let text = |(topic, why): (&String, &Unreadable)| {
            format!(
                "the event topic {topic} {}. Other topics go on, but deadlines and decisions that \
                 depend on order wait for it; {}",
                why.cause(),
                why.remedy()
            )
        };
        self.set(Concern::UnreadableTopic, topics.iter().map(text));
        *self.unreadable.lock() = topics;
    }
}
