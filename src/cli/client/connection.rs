//! Calling the API.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::Request;

use super::print::{line, text};
use crate::base::Secret;
use crate::cli::error::CliError;
use crate::outbound::{TlsFiles, proxy_for, tls_config};
use crate::settings::secret;

const TIMEOUT: Duration = Duration::from_secs(100);
const LARGEST_ANSWER: u64 = 256 << 20;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct ApiClient {
    /// Where any instance answers HTTP
    #[arg(long, global = true, env = "EVENTWAIT_URL", default_value = "http://127.0.0.1:8080")]
    url: url::Url,

    /// The API's token, if it needs one
    #[arg(long, global = true, env = "EVENTWAIT_TOKEN", hide_env_values = true)]
    token: Option<Secret>,

    /// A file that holds the token
    #[arg(long, global = true, env = "EVENTWAIT_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Print the API's JSON, one line for each answer
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct ApiResponse {
    /// As it came, with every digit.
    pub raw: String,
    pub value: Value,
}

/// The service did not answer, or could not, and may later.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServiceAway(String);

pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// For requests to `url`. Without one, they go through no proxy.
pub fn agent(url: Option<&url::Url>, timeout: Duration) -> ureq::Agent {
    let proxy = url.and_then(|url| proxy_for(&url.as_str().parse().ok()?));
    let config = ureq::Agent::config_builder().proxy(proxy);
    let tls = tls_config(&TlsFiles::default()).expect("no file is given");
    config
        .tls_config(tls)
        .http_status_as_error(false)
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .build()
        .new_agent()
}

impl ApiClient {
    pub fn call(
        &self,
        method: &str,
        path: &str,
        query: &[(&str, Option<&str>)],
        body: &[u8],
    ) -> Result<ApiResponse, CliError> {
        let given =
            query.iter().filter_map(|(name, value)| Some(format!("{name}={}", segment((*value)?))));
        let base = self.url.as_str().trim_end_matches('/');
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{base}/v1/{path}?{}", given.collect::<Vec<_>>().join("&")));
        if let Some(token) = secret("token", &self.token, &self.token_file)? {
            request = request.header("authorization", format!("Bearer {}", token.expose().trim()));
        }
        let unusable = |_| {
            CliError::Usage("give --url as http://HOST:PORT, and a token on one line".to_owned())
        };
        let request = request.body(body).map_err(unusable)?;

        let at = self.url.origin().ascii_serialization();
        let unreachable = || {
            ServiceAway(format!(
                "cannot reach eventwait at {at}; start it, or give its address with --url"
            ))
        };
        let mut response =
            agent(Some(&self.url), TIMEOUT).run(request).with_context(unreachable)?;
        let raw = response
            .body_mut()
            .with_config()
            .limit(LARGEST_ANSWER)
            .read_to_string()
            .with_context(unreachable)?;
        let status = response.status();
        let failure = |message: String| match status.is_server_error() {
            true => anyhow!(ServiceAway(message)),
            false => anyhow!(message),
        };
        let value: Value = serde_json::from_str(&raw).map_err(|_| {
            failure(format!("{at} answered {status}, and not as eventwait does; check --url"))
        })?;
        if status.is_success() {
            return Ok(ApiResponse { raw, value });
        }
        let message = format!("{}: {}", text(&value["code"]), text(&value["detail"]));
        if self.json {
            line(&raw)?;
        }
        Err(if status == 404 { CliError::NotFound(message) } else { failure(message).into() })
    }

    pub fn get(&self, path: &str, query: &[(&str, Option<&str>)]) -> Result<ApiResponse, CliError> {
        self.call("GET", path, query, &[])
    }

    /// Prints the answer as JSON, or as the lines that `for_people` makes of it.
    pub fn print(
        &self,
        answer: &ApiResponse,
        for_people: impl FnOnce(&Value) -> Vec<String>,
    ) -> Result<(), CliError> {
        if self.json {
            line(&answer.raw)
        } else {
            for_people(&answer.value).iter().try_for_each(|text| line(text))
        }
    }
}
