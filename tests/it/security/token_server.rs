//! An OAuth server whose tokens are unsigned JWTs, which Kafka's default validator takes.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use super::PASSWORD;
use super::certificates::Certificates;
use crate::support::http_server::HttpServer;
use crate::support::{SECOND, json, now};

pub const CLIENT: &str = "oauth";
const LIFETIME_SECONDS: i64 = 6;

/// Each token has the scope that was asked for.
pub fn start(certificates: &Certificates) -> HttpServer {
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT}:{PASSWORD}")));
    HttpServer::start(certificates.server_config(false), move |request| {
        let scope = request.body.strip_prefix(b"grant_type=client_credentials&scope=");
        let Some(scope) = scope.filter(|_| request.header("authorization") == Some(&basic)) else {
            return Some((401, json!({"error": "invalid_client"}).to_string()));
        };
        let (scope, expires) =
            (String::from_utf8_lossy(scope), now() / SECOND + 1 + LIFETIME_SECONDS);
        let [header, claims] =
            [json!({"alg": "none"}), json!({"sub": CLIENT, "scope": scope, "exp": expires})]
                .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let token = format!("{header}.{claims}.");
        Some((200, json!({"access_token": token, "expires_in": LIFETIME_SECONDS}).to_string()))
    })
}
