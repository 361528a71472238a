//! Sending spans, and logging the failures without a line for each.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use parking_lot::Mutex;
use tracing::{info, warn};

use crate::outbound::HttpsClient;

/// This holds for a collector that comes and goes, too.
const LOG_INTERVAL: Duration = Duration::from_secs(300);

/// It blocks, which the exporter's own thread may.
#[derive(Debug)]
pub struct CollectorClient(pub HttpsClient);

#[async_trait]
impl HttpClient for CollectorClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        Ok(self.0.send(request)?)
    }
}

#[derive(Debug)]
pub struct LoggingExporter {
    inner: opentelemetry_otlp::SpanExporter,
    failures: Mutex<ExportFailures>,
}

#[derive(Debug, Default)]
struct ExportFailures {
    logged_at: Option<Instant>,
    /// The log's last word is that exports fail.
    is_logged: bool,
    /// Since the log last said that they work.
    dropped: usize,
}

impl LoggingExporter {
    pub fn new(inner: opentelemetry_otlp::SpanExporter) -> Self {
        Self { inner, failures: Mutex::default() }
    }
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len();
        let result = self.inner.export(batch).await;
        let failures = &mut *self.failures.lock();
        if let Err(error) = &result {
            failures.dropped += count;
            if failures.logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
                (failures.logged_at, failures.is_logged) = (Some(Instant::now()), true);
                warn!(
                    "spans cannot be exported, and are dropped ({error}); check that the collector is \
                     up, and takes OTLP over HTTP at that endpoint"
                );
            }
        } else if std::mem::take(&mut failures.is_logged) {
            let dropped = std::mem::take(&mut failures.dropped);
            info!("spans are exported again; {dropped} were dropped");
        }
        result
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.inner.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
