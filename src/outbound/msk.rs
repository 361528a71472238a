//! Tokens for Amazon MSK's IAM access control. Each is a request to connect, signed with AWS's
//! Signature Version 4, which the broker has AWS verify.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, DefaultCredentialProvider};
use reqsign_core::{Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential};
use ring::{digest, hmac};
use ureq::http::{Request, Response};

use super::{BearerToken, HttpsClient, TokenError, TokenIssuer};

const LIFETIME: Duration = Duration::from_secs(900);
const SERVICE: &str = "kafka-cluster";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct MskIam {
    region: String,
    context: Context,
    credentials: DefaultCredentialProvider,
}

#[derive(Debug)]
struct LocalFiles;

impl FileRead for LocalFiles {
    async fn file_read(&self, path: &str) -> reqsign_core::Result<Vec<u8>> {
        Ok(std::fs::read(path)?)
    }
}

impl HttpSend for HttpsClient {
    async fn http_send(&self, request: Request<Bytes>) -> reqsign_core::Result<Response<Bytes>> {
        self.send(request).map_err(|error| Error::unexpected(error.to_string()))
    }
}

impl MskIam {
    pub fn new(region: String, client: HttpsClient) -> Self {
        let context =
            Context::new().with_env(OsEnv).with_file_read(LocalFiles).with_http_send(client);
        Self { region, context, credentials: DefaultCredentialProvider::new() }
    }

    fn sign(&self, credential: &Credential, now: jiff::Timestamp) -> String {
        let (host, region) = (format!("kafka.{}.amazonaws.com", self.region), &self.region);
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = [&time[..8], region, SERVICE, "aws4_request"];
        // In order of their names.
        let parameters = [
            ("Action", Some(format!("{SERVICE}:Connect"))),
            ("X-Amz-Algorithm", Some(ALGORITHM.to_owned())),
            ("X-Amz-Credential", Some(format!("{}/{}", credential.access_key_id, scope.join("/")))),
            ("X-Amz-Date", Some(time.clone())),
            ("X-Amz-Expires", Some(LIFETIME.as_secs().to_string())),
            ("X-Amz-Security-Token", credential.session_token.clone()),
            ("X-Amz-SignedHeaders", Some("host".to_owned())),
        ];
        let pairs = parameters.iter().filter_map(|(name, value)| {
            Some(format!("{name}={}", utf8_percent_encode(value.as_ref()?, ESCAPED)))
        });
        let query = Vec::from_iter(pairs).join("&");
        let hash = |text: &str| hex::encode(digest::digest(&digest::SHA256, text.as_bytes()));
        let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hash(""));
        let to_sign = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hash(&request));
        let first = format!("AWS4{}", credential.secret_access_key).into_bytes();
        let signature = scope.into_iter().chain([&*to_sign]).fold(first, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        });
        let signature = hex::encode(signature);
        let url =
            format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent=eventwait");
        BASE64_URL_SAFE_NO_PAD.encode(url)
    }
}

impl TokenIssuer for MskIam {
    fn issue(&self) -> Result<BearerToken, TokenError> {
        let lacking = |cause: String| {
            TokenError::Unavailable(format!(
                "there are no AWS credentials for MSK ({cause}); give this process a role, or set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            ))
        };
        let found = futures_executor::block_on(self.credentials.provide_credential(&self.context));
        let credential = found.map_err(|error| lacking(error.to_string()))?;
        let credential = credential.ok_or_else(|| lacking("none was found".to_owned()))?;
        let now = jiff::Timestamp::try_from(SystemTime::now()).unwrap_or_default();
        // A token ends with the credentials that signed it.
        let left = credential.expires_in.map(|end| (end.as_second() - now.as_second()).max(1));
        let lifetime = left.map_or(LIFETIME, |left| Duration::from_secs(left as u64).min(LIFETIME));
        Ok(BearerToken { value: self.sign(&credential, now).as_str().into(), lifetime })
    }
}
