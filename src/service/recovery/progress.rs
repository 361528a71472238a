//! Logging how far a rebuild has got.

use std::time::{Duration, Instant};

use tracing::info;

use crate::kafka::{BrokerError, Reader, Record};

/// Reads in batches, and logs how far it has got.
pub struct ProgressLog {
    doing: &'static str,
    records: usize,
    logged: Option<Instant>,
}

impl ProgressLog {
    pub fn new(doing: &'static str) -> Self {
        Self { doing, records: 0, logged: None }
    }

    pub fn next(&mut self, reader: &mut dyn Reader) -> Result<Option<Vec<Record>>, BrokerError> {
        if self.logged.is_none_or(|logged| logged.elapsed() >= Duration::from_secs(2)) {
            info!("{}: {} of about {} records", self.doing, self.records, reader.total());
            self.logged = Some(Instant::now());
        }
        let records = reader.next_batch(4096)?;
        self.records += records.len();
        Ok(Some(records).filter(|records| !records.is_empty()))
    }
}
