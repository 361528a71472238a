//! Parsers for the values that are more than a number, a duration or free text.

use std::net::{SocketAddr, ToSocketAddrs};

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

pub fn collector(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(text).ok().filter(|url| url.scheme() == "http" && url.password().is_none());
    url.map(String::from)
        .ok_or("expected http://HOST:PORT; for TLS or credentials, go through a local collector")
}
