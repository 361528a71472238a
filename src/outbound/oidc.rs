//! Getting a token by OAuth's grant for client credentials.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use ureq::http::Request;

use super::{BearerToken, HttpsClient, TokenError, TokenIssuer};
use crate::base::Secret;
use crate::base::wording::quote;

/// For a server that does not say.
const USUAL_LIFETIME: u64 = 300;
const LONGEST_LIFETIME: u64 = 24 * 3600;

pub struct ClientCredentials {
    pub client: HttpsClient,
    pub url: String,
    pub id: String,
    pub secret: Secret,
    pub scope: Option<String>,
}

impl TokenIssuer for ClientCredentials {
    fn issue(&self) -> Result<BearerToken, TokenError> {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(self.scope.iter().map(|scope| ("scope", scope)));
        // Kafka's own clients do not form-encode these either.
        let basic = BASE64_STANDARD.encode(format!("{}:{}", self.id, self.secret.expose()));
        let request = Request::post(&self.url)
            .header("authorization", format!("Basic {basic}"))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("accept", "application/json")
            .body(form.finish().into());
        let away = |cause: String| {
            TokenError::Unavailable(format!(
                "the token server at {} gave no token ({cause}); check that it is running, \
                 kafka_oauth_token_url and kafka_oauth_ca_file",
                self.url
            ))
        };
        let answer = request.map_err(Into::into).and_then(|request| self.client.send(request));
        let answer = answer.map_err(|error| away(error.to_string()))?;
        let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        match (answer.status().as_u16(), body["access_token"].as_str()) {
            (200, Some(token)) => {
                // Some servers put it in quotes.
                let given = &body["expires_in"];
                let seconds = given.as_u64().or_else(|| given.as_str()?.parse().ok());
                let seconds = seconds.unwrap_or(USUAL_LIFETIME).clamp(1, LONGEST_LIFETIME);
                Ok(BearerToken { value: token.into(), lifetime: Duration::from_secs(seconds) })
            }
            (400 | 401 | 403, _) => Err(TokenError::Refused(format!(
                "the token server at {} refused the credentials ({}); correct kafka_username, \
                 kafka_password or kafka_oauth_scope",
                self.url,
                body["error"].as_str().map_or(answer.status().to_string(), quote)
            ))),
            _ => Err(away(format!("it answered {}", answer.status()))),
        }
    }
}
