//! Where spans go: `otlp_endpoint`, or what OpenTelemetry's own variables say.

use std::path::PathBuf;
use std::time::Duration;

use tracing::warn;

use super::error::SettingsError;
use super::parsers;
use super::tls::https_client;
use super::values::Settings;
use crate::service::Spans;

impl Settings {
    pub fn spans(&self) -> Result<Option<Spans>, SettingsError> {
        let url = traces_url(self.otlp_endpoint.as_deref(), variable);
        // A platform may set these variables for every process, so they must not stop this one.
        let url = url.inspect_err(|why| warn!("no spans are exported, because {why}"));
        let Some(url) = url.unwrap_or_default() else { return Ok(None) };
        let option = |name| Some(most_specific(name, variable)?.0);
        let is_tls = url.starts_with("https:");
        let file = |name| option(name).filter(|_| is_tls).map(PathBuf::from);
        let authorities = self.otlp_ca_file.clone().or_else(|| file("CERTIFICATE"));
        let files = [&authorities, &file("CLIENT_CERTIFICATE"), &file("CLIENT_KEY")];
        let timeout = option("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000);
        let client = https_client("otlp", &url, files, Duration::from_millis(timeout))?;
        let spans = Spans::new(&url, client, &self.namespace).map(Some);
        spans.map_err(|why| SettingsError::Invalid(format!("otlp_endpoint: {why}")))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The value and the name of the variable for traces, or else of the general one.
fn most_specific(option: &str, get: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{option}"));
    names.into_iter().find_map(|name| Some((get(&name)?, name)))
}

/// An error leaves out the variable's value, which may hold a password.
fn traces_url(
    setting: Option<&str>,
    get: impl Fn(&str) -> Option<String>,
) -> Result<Option<String>, String> {
    let is = |name, value| get(name).is_some_and(|given| given.eq_ignore_ascii_case(value));
    let under = |base: &str| {
        format!("{}/v1/traces", base.trim_end_matches('/').trim_end_matches("/v1/traces"))
    };
    if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
        return Ok(None);
    } else if let Some(base) = setting {
        return Ok(Some(under(base)));
    }
    let Some((url, name)) = most_specific("ENDPOINT", &get) else { return Ok(None) };
    if get("OTEL_TRACES_EXPORTER").is_some_and(|list| !list.to_lowercase().contains("otlp")) {
        return Err("OTEL_TRACES_EXPORTER does not list otlp, the only exporter".to_owned());
    }
    if let Some((_, name)) =
        most_specific("PROTOCOL", &get).filter(|(p, _)| p.eq_ignore_ascii_case("grpc"))
    {
        return Err(format!("{name} is grpc; set otlp_endpoint to the collector's HTTP port"));
    }
    let url = parsers::http_url(&url).map_err(|why| format!("{name} cannot be used: {why}"))?;
    Ok(Some(if name.contains("TRACES") { url } else { under(&url) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENERAL: (&str, &str) = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://a:1");

    fn url(setting: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        traces_url(setting, |name| Some(variables.iter().find(|v| v.0 == name)?.1.to_owned()))
    }

    #[test]
    fn the_setting_wins_over_the_variable_for_traces_which_wins_over_the_general_one() {
        let found = |setting, variables: &[_]| url(setting, variables).unwrap().unwrap();
        let traces = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
        assert_eq!(found(None, &[GENERAL]), "http://a:1/v1/traces");
        let both = [GENERAL, (traces, "http://b:2/spans")];
        assert_eq!(found(None, &both), "http://b:2/spans");
        assert_eq!(found(Some("http://c:3/"), &both), "http://c:3/v1/traces");
    }

    #[test]
    fn nothing_is_exported_unless_it_is_asked_for_and_can_work() {
        assert_eq!(url(None, &[]), Ok(None));
        assert_eq!(url(Some("http://c:3/"), &[("OTEL_TRACES_EXPORTER", "none")]), Ok(None));
        for variable in [
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_TRACES_EXPORTER", "zipkin"),
            ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "https://me:hunter2@b"),
        ] {
            let why = url(None, &[GENERAL, variable]).unwrap_err();
            assert!(why.starts_with(variable.0) && !why.contains("hunter2"), "{why}");
        }
    }
}
