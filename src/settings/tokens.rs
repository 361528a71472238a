//! Who may use the HTTP API.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;

use super::error::SettingsError;
use super::secrets::secret;
use crate::base::Secret;
use crate::http::Access;

/// Nothing slows down guessing, so a token must be beyond it.
const LEAST_LENGTH: usize = 16;

#[derive(Args, Clone)]
#[command(next_help_heading = "HTTP security")]
pub struct HttpTokens {
    /// A bearer token that may read
    #[arg(
        long,
        env = "EVENTWAIT_HTTP_READ_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    http_read_token: Option<Secret>,

    /// A file that holds that token
    #[arg(
        long,
        env = "EVENTWAIT_HTTP_READ_TOKEN_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    http_read_token_file: Option<PathBuf>,

    /// A bearer token that may read and write
    #[arg(
        long,
        env = "EVENTWAIT_HTTP_WRITE_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    http_write_token: Option<Secret>,

    /// A file that holds that token
    #[arg(
        long,
        env = "EVENTWAIT_HTTP_WRITE_TOKEN_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    http_write_token_file: Option<PathBuf>,
}

fn token(
    key: &str,
    value: &Option<Secret>,
    file: &Option<PathBuf>,
) -> Result<Option<Secret>, SettingsError> {
    let token = secret(key, value, file)?.map(|token| Secret::from(token.expose().trim()));
    if token
        .as_ref()
        .map(Secret::expose)
        .is_some_and(|t| t.len() < LEAST_LENGTH || !t.bytes().all(|b| b.is_ascii_graphic()))
    {
        return Err(SettingsError::Invalid(format!(
            "{key} must be at least {LEAST_LENGTH} ASCII characters without spaces; `openssl rand -hex 32` makes one"
        )));
    }
    Ok(token)
}

impl HttpTokens {
    /// `address` is where the API listens.
    pub fn access(&self, address: SocketAddr) -> Result<Access, SettingsError> {
        let read_token =
            token("http_read_token", &self.http_read_token, &self.http_read_token_file)?;
        let write_token =
            token("http_write_token", &self.http_write_token, &self.http_write_token_file)?;
        if read_token.is_some() && read_token == write_token {
            return Err(SettingsError::Invalid(
                "http_read_token is the same as http_write_token, and so could write".to_owned(),
            ));
        }
        let (loopback, verifiers) = (address.ip().is_loopback(), Default::default());
        Ok(Access { read_token, write_token, loopback, verifiers })
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::Settings;

    #[test]
    fn beyond_loopback_the_api_is_off_until_there_is_a_token() {
        let mut settings = Settings::defaults();
        for (address, off) in
            [("127.0.0.1:1", false), ("[::1]:1", false), ("0.0.0.0:1", true), ("[::]:1", true)]
        {
            settings.http = address.parse().unwrap();
            assert_eq!(settings.access().unwrap().is_off(), off, "{address}");
        }
        settings.tokens.http_read_token = Some("0123456789abcdef".into());
        assert!(!settings.access().unwrap().is_off());
    }
}
