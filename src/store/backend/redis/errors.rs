//! Turning the client library's errors into messages with a cause and a remedy.

use redis::{ConnectionAddr, ConnectionInfo, ErrorKind, RedisError};

use crate::store::StoreError;

pub fn is_unauthenticated(error: &RedisError) -> bool {
    error.kind() == ErrorKind::AuthenticationFailed
        || matches!(error.code(), Some("NOAUTH" | "WRONGPASS"))
}

/// Says what went wrong with a server, and what to do about it.
pub fn explain(info: &ConnectionInfo, error: &RedisError) -> StoreError {
    let at = info.addr();
    match (error.kind(), error.code()) {
        _ if is_unauthenticated(error) => StoreError::Misconfigured(format!(
            "Redis at {at} refused the authentication; give the right user and password, in \
             redis_username and redis_password or in the redis URL"
        )),
        _ if let Some(explained) = explain_tls(at, error) => explained,
        (_, Some("NOPERM")) => StoreError::Misconfigured(format!(
            "Redis at {at} denies a permission ({error}); grant the user those in docs/security.md"
        )),
        (ErrorKind::Parse, _) => StoreError::Unavailable(format!(
            "{at} does not answer like Redis; check the port, and whether it needs rediss://"
        )),
        (ErrorKind::Io, _) => StoreError::Unavailable(format!(
            "cannot reach Redis at {at} ({error}); check that it is running, and the redis setting"
        )),
        _ => StoreError::Unavailable(format!("Redis at {at} answered: {error}")),
    }
}

/// Explains an error that TLS, or the lack of it, may have caused. The client library passes on
/// only the text of rustls's errors.
fn explain_tls(at: &ConnectionAddr, error: &RedisError) -> Option<StoreError> {
    let text = error.to_string().to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    let say = |remedy: &str| format!("cannot connect to Redis at {at} ({error}); {remedy}");
    // A server that is starting or stopping looks the same, so these are tried again.
    let cut_off = error.kind() == ErrorKind::Io && !error.is_connection_refusal();
    let cut_off = cut_off && !has(&["lookup", "unreachable", "no route"]);
    if !matches!(at, ConnectionAddr::TcpTls { .. }) {
        let remedy = "check that it is running, and use rediss:// if that port has TLS";
        return (cut_off && !error.is_timeout()).then(|| StoreError::Unavailable(say(remedy)));
    }
    Some(if has(&["invalid peer certificate"]) {
        StoreError::Misconfigured(say(
            "its certificate is not trusted; set redis_ca_file to the authority that signed it, \
             and check that it is in date and names this host, or else redis_tls_server_name",
        ))
    } else if has(&["certificaterequired", "badcertificate", "unknownca", "certificateexpired"]) {
        StoreError::Misconfigured(say(
            "it wants a client certificate that it trusts; set redis_cert_file and redis_key_file",
        ))
    } else if error.kind() == ErrorKind::InvalidClientConfig {
        StoreError::Misconfigured(say(
            "check the redis setting, and that redis_key_file is the key of redis_cert_file",
        ))
    } else if cut_off {
        StoreError::Unavailable(say(
            "check that it is running, that this port has TLS, and whether it wants a client \
             certificate in redis_cert_file and redis_key_file",
        ))
    } else {
        return None;
    })
}
