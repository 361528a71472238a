//! How to reach the schema registry.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;

use super::error::{SettingsError, refuse};
use super::parsers;
use super::secrets::secret;
use super::tls::https_client;
use crate::base::Secret;
use crate::outbound::Registry;

/// The worker for events does nothing else meanwhile.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Args, Clone)]
#[command(next_help_heading = "Schema registry")]
pub struct RegistrySettings {
    /// A registry with Confluent's API, for Avro, Protobuf and JSON Schema in its framing
    #[arg(long, env = "EVENTWAIT_SCHEMA_REGISTRY", value_name = "URL", value_parser = parsers::HttpUrl)]
    schema_registry: Option<String>,

    /// The user, or the API key, for basic authentication
    #[arg(long, env = "EVENTWAIT_SCHEMA_REGISTRY_USERNAME", value_name = "NAME")]
    schema_registry_username: Option<String>,

    /// That user's password
    #[arg(
        long,
        env = "EVENTWAIT_SCHEMA_REGISTRY_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    schema_registry_password: Option<Secret>,

    /// A file that holds the password
    #[arg(
        long,
        env = "EVENTWAIT_SCHEMA_REGISTRY_PASSWORD_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    schema_registry_password_file: Option<PathBuf>,

    /// A bearer token, instead of a user
    #[arg(
        long,
        env = "EVENTWAIT_SCHEMA_REGISTRY_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    schema_registry_token: Option<Secret>,

    /// A file that holds the token
    #[arg(
        long,
        env = "EVENTWAIT_SCHEMA_REGISTRY_TOKEN_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    schema_registry_token_file: Option<PathBuf>,

    /// The authorities to trust, as PEM [default: the system's]
    #[arg(long, env = "EVENTWAIT_SCHEMA_REGISTRY_CA_FILE", value_name = "FILE")]
    schema_registry_ca_file: Option<PathBuf>,

    /// The client certificate for mutual TLS, as PEM
    #[arg(long, env = "EVENTWAIT_SCHEMA_REGISTRY_CERT_FILE", value_name = "FILE")]
    schema_registry_cert_file: Option<PathBuf>,

    /// That certificate's private key, as PEM, not encrypted
    #[arg(
        long,
        env = "EVENTWAIT_SCHEMA_REGISTRY_KEY_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    schema_registry_key_file: Option<PathBuf>,
}

impl RegistrySettings {
    pub fn url(&self) -> Option<String> {
        self.schema_registry.as_ref().map(|url| url.trim_end_matches('/').to_owned())
    }

    pub fn registry(&self) -> Result<Option<Registry>, SettingsError> {
        let authorization = self.authorization()?;
        let files = [
            &self.schema_registry_ca_file,
            &self.schema_registry_cert_file,
            &self.schema_registry_key_file,
        ];
        let Some(url) = self.url() else {
            if authorization.is_some() || files.iter().any(|file| file.is_some()) {
                return refuse(
                    "the registry's credentials and files would be unused; set schema_registry",
                );
            }
            return Ok(None);
        };
        let client = https_client("schema_registry", &url, files, TIMEOUT)?;
        Ok(Some(Registry { client, url, authorization }))
    }

    fn authorization(&self) -> Result<Option<Secret>, SettingsError> {
        let password = secret(
            "schema_registry_password",
            &self.schema_registry_password,
            &self.schema_registry_password_file,
        )?;
        let token = secret(
            "schema_registry_token",
            &self.schema_registry_token,
            &self.schema_registry_token_file,
        )?;
        let header = match (&self.schema_registry_username, password, token) {
            (None, None, None) => return Ok(None),
            (None, None, Some(token)) => format!("Bearer {}", token.expose().trim()),
            (Some(user), Some(password), None) => {
                format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.expose())))
            }
            _ => {
                return refuse(
                    "give schema_registry_username with schema_registry_password, or \
                     schema_registry_token alone",
                );
            }
        };
        Ok(Some(header.as_str().into()))
    }
}
