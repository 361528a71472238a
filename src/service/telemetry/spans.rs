//! Exporting each wait over OTLP, as a span in the trace of its registration.

use std::time::{Duration, SystemTime};

use opentelemetry::trace::{
    Span as _, SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId, Tracer, TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use percent_encoding::percent_decode_str;

use super::exporter::{CollectorClient, LoggingExporter};
use crate::base::Timestamp;
use crate::outbound::HttpsClient;
use crate::rules::{Head, Outcome, Trace};

pub struct Spans {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

fn parent(trace: &Trace) -> Option<Context> {
    let [_, trace_id, span_id, flags] = trace.parent.split('-').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Context::new().with_remote_span_context(SpanContext::new(
        TraceId::from_hex(trace_id).ok()?,
        SpanId::from_hex(span_id).ok()?,
        TraceFlags::new(u8::from_str_radix(flags, 16).ok()?),
        true,
        trace.state.as_ref().and_then(|state| state.parse().ok()).unwrap_or_default(),
    )))
}

/// The standard variables win over eventwait's own names. The SDK's default resource would let
/// `OTEL_RESOURCE_ATTRIBUTES` win over `OTEL_SERVICE_NAME`, and leaves its values encoded.
fn resource(namespace: &str) -> Resource {
    let given = EnvResourceDetector::new().detect();
    let decoded = given.iter().map(|(key, value)| {
        let text = percent_decode_str(&value.as_str()).decode_utf8_lossy().into_owned();
        KeyValue::new(key.clone(), text)
    });
    let name = std::env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder()
        .with_service_name("eventwait")
        .with_attribute(KeyValue::new("service.namespace", namespace.to_owned()))
        .with_attributes(decoded)
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

impl Spans {
    /// Exports to `url` in the background, and drops spans rather than wait for the collector.
    pub fn new(url: &str, client: HttpsClient, namespace: &str) -> Result<Self, String> {
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(CollectorClient(client))
            .with_endpoint(url)
            .build()
            .map_err(|e| e.to_string())?;
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(LoggingExporter::new(exporter))
            .with_resource(resource(namespace))
            .build();
        Ok(Self { tracer: provider.tracer("eventwait"), provider })
    }

    pub fn record(
        &self,
        activity_id: &str,
        head: &Head,
        outcome: Outcome,
        completed_at: Timestamp,
    ) {
        let clock =
            |time: Timestamp| SystemTime::UNIX_EPOCH + Duration::from(time.since(Timestamp(0)));
        let attributes = [
            KeyValue::new("eventwait.activity_id", activity_id.to_owned()),
            KeyValue::new("eventwait.outcome", outcome.as_str()),
            KeyValue::new("eventwait.wait_records", i64::from(head.total)),
        ];
        let span = self
            .tracer
            .span_builder("wait")
            .with_start_time(clock(head.registered_at))
            .with_attributes(attributes);
        let parent = head.trace.as_ref().and_then(parent).unwrap_or_default();
        self.tracer.build_with_context(span, &parent).end_with_timestamp(clock(completed_at));
    }

    pub fn flush(&self) {
        if let Err(error) = self.provider.shutdown() {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}
