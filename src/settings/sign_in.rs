//! Where the tokens for Kafka come from.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::error::{SettingsError, refuse};
use super::parsers;
use super::tls::https_client;
use crate::base::Secret;
use crate::kafka::SignIn;
use crate::outbound::{ClientCredentials, MskIam};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args, Clone)]
pub struct SignInSettings {
    /// Where to get tokens for OAUTHBEARER, with kafka_username and kafka_password
    #[arg(long, env = "EVENTWAIT_KAFKA_OAUTH_TOKEN_URL", value_name = "URL", value_parser = parsers::HttpUrl)]
    kafka_oauth_token_url: Option<String>,

    /// The scope to ask for
    #[arg(long, env = "EVENTWAIT_KAFKA_OAUTH_SCOPE", value_name = "SCOPE")]
    kafka_oauth_scope: Option<String>,

    /// SASL extensions to send with each token
    #[arg(long, env = "EVENTWAIT_KAFKA_OAUTH_EXTENSIONS", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = extension)]
    kafka_oauth_extensions: Vec<[CString; 2]>,

    /// The authorities to trust for the token server, as PEM [default: the system's]
    #[arg(long, env = "EVENTWAIT_KAFKA_OAUTH_CA_FILE", value_name = "FILE")]
    kafka_oauth_ca_file: Option<PathBuf>,

    /// The region of the cluster, for AWS_MSK_IAM [default: that in the brokers' names]
    #[arg(long, env = "EVENTWAIT_KAFKA_AWS_REGION", value_name = "REGION", value_parser = parsers::kafka_name)]
    kafka_aws_region: Option<String>,
}

pub enum SignInMethod<'a> {
    NoTokens,
    Oidc { id: &'a str, secret: Secret },
    MskIam { brokers: &'a [&'a str] },
}

fn extension(text: &str) -> Result<[CString; 2], &'static str> {
    let parse = || {
        let (name, value) =
            text.split_once('=').map(|(name, value)| (name.trim(), value.trim()))?;
        let is_name =
            !name.is_empty() && name != "auth" && name.bytes().all(|b| b.is_ascii_alphabetic());
        let is_value = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        (is_name && is_value).then_some([CString::new(name).ok()?, CString::new(value).ok()?])
    };
    parse().ok_or("expected NAME=VALUE, with a name of letters, such as logicalCluster=lkc-1")
}

/// The region in a name such as `b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
fn region_of(broker: &str) -> Option<String> {
    let (before, _) = broker.split_once(".amazonaws.com")?;
    Some(before.rsplit_once('.')?.1.to_owned())
}

impl SignInSettings {
    pub fn build(&self, method: SignInMethod) -> Result<Option<Arc<SignIn>>, SettingsError> {
        let (is_oidc, is_iam) = (
            matches!(method, SignInMethod::Oidc { .. }),
            matches!(method, SignInMethod::MskIam { .. }),
        );
        for (key, is_set, is_used, mechanism) in [
            ("oauth_token_url", self.kafka_oauth_token_url.is_some(), is_oidc, "OAUTHBEARER"),
            ("oauth_scope", self.kafka_oauth_scope.is_some(), is_oidc, "OAUTHBEARER"),
            ("oauth_extensions", !self.kafka_oauth_extensions.is_empty(), is_oidc, "OAUTHBEARER"),
            ("oauth_ca_file", self.kafka_oauth_ca_file.is_some(), is_oidc, "OAUTHBEARER"),
            ("aws_region", self.kafka_aws_region.is_some(), is_iam, "AWS_MSK_IAM"),
        ] {
            if is_set && !is_used {
                return refuse(format!(
                    "kafka_{key} would be unused; set kafka_sasl_mechanism to {mechanism}"
                ));
            }
        }
        let files = [&self.kafka_oauth_ca_file, &None, &None];
        Ok(Some(match method {
            SignInMethod::NoTokens => return Ok(None),
            SignInMethod::Oidc { id, secret } => {
                let Some(url) = self.kafka_oauth_token_url.clone() else {
                    return refuse(
                        "kafka_sasl_mechanism OAUTHBEARER needs kafka_oauth_token_url; set it",
                    );
                };
                let client = https_client("kafka_oauth", &url, files, TIMEOUT)?;
                let (id, scope) = (id.to_owned(), self.kafka_oauth_scope.clone());
                let issuer = ClientCredentials { client, url, id, secret, scope };
                SignIn::new(Box::new(issuer), self.kafka_oauth_extensions.concat())
            }
            SignInMethod::MskIam { brokers } => {
                let named = || brokers.iter().find_map(|broker| region_of(broker));
                let Some(region) = self.kafka_aws_region.clone().or_else(named) else {
                    return refuse("the brokers' names show no AWS region; set kafka_aws_region");
                };
                let client = https_client("AWS", "https:", files, TIMEOUT)?;
                SignIn::new(Box::new(MskIam::new(region, client)), Vec::new())
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_the_names_of_provisioned_and_serverless_brokers() {
        let names = [
            "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com:9098",
            "boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098",
            "kafka.internal:9098",
        ];
        assert_eq!(
            names.map(region_of),
            [Some("eu-west-1".into()), Some("us-east-2".into()), None]
        );
    }
}
