//! Parsers for the values that are more than a number, a duration or free text.

use std::ffi::OsStr;
use std::net::{SocketAddr, ToSocketAddrs};

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command};

/// Kafka allows no other characters, and these are safe in a Redis key too.
pub fn kafka_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if name.is_empty() || name.len() > 200 || !name.chars().all(allowed) {
        return Err("use 1 to 200 letters, digits, dots, hyphens and underscores".to_owned());
    }
    Ok(name.to_owned())
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let mut addresses = text.trim().to_socket_addrs().into_iter().flatten();
    addresses
        .next()
        .ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:8080 or 0.0.0.0:8080".to_owned())
}

pub fn http_url(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| url.password().is_none())
        .map(String::from)
        .ok_or("expected http://HOST:PORT or https://HOST:PORT, without credentials")
}

/// Parses as [`http_url`] does. Its error leaves out the value, which may hold a password.
#[derive(Clone)]
pub struct HttpUrl;

impl TypedValueParser for HttpUrl {
    type Value = String;

    fn parse_ref(
        &self,
        _: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<String, clap::Error> {
        http_url(&value.to_string_lossy()).map_err(|why| {
            let flag = arg.and_then(Arg::get_long).unwrap_or_default();
            clap::Error::raw(
                ErrorKind::ValueValidation,
                format!("invalid value for '--{flag}': {why}\n"),
            )
        })
    }
}
