//! TLS and credentials for both servers, and refusing combinations that make no sense.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, ValueEnum};

use super::error::{SettingsError, refuse};
use super::secrets::secret;
use super::sign_in::{SignInMethod, SignInSettings};
use super::tls::{is_encrypted, read_tls};
use crate::base::Secret;
use crate::kafka::{Properties, SignIn};
use crate::outbound::TlsFiles;
use crate::store::redis::Address;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Protocol {
    Plaintext,
    Ssl,
    SaslPlaintext,
    SaslSsl,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mechanism {
    #[value(name = "PLAIN")]
    Plain,
    #[value(name = "SCRAM-SHA-256")]
    Scram256,
    #[value(name = "SCRAM-SHA-512")]
    Scram512,
    #[value(name = "OAUTHBEARER")]
    OAuthBearer,
    #[value(name = "AWS_MSK_IAM")]
    MskIam,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Kafka security")]
pub struct KafkaSecurity {
    /// What the brokers' listener speaks
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_SECURITY_PROTOCOL",
        default_value = "plaintext",
        value_name = "PROTOCOL",
        ignore_case = true
    )]
    kafka_security_protocol: Protocol,

    /// How to log in, under sasl_ssl and sasl_plaintext
    #[arg(long, env = "EVENTWAIT_KAFKA_SASL_MECHANISM", value_name = "NAME", ignore_case = true)]
    kafka_sasl_mechanism: Option<Mechanism>,

    /// The SASL user, or the OAuth client id
    #[arg(long, env = "EVENTWAIT_KAFKA_USERNAME", value_name = "NAME")]
    kafka_username: Option<String>,

    /// The SASL password, or the OAuth client secret
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    kafka_password: Option<Secret>,

    /// A file that holds the SASL password
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_PASSWORD_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    kafka_password_file: Option<PathBuf>,

    /// The authorities to trust, as PEM [default: the system's]
    #[arg(long, env = "EVENTWAIT_KAFKA_CA_FILE", value_name = "FILE")]
    kafka_ca_file: Option<PathBuf>,

    /// The client certificate for mutual TLS, as PEM
    #[arg(long, env = "EVENTWAIT_KAFKA_CERT_FILE", value_name = "FILE")]
    kafka_cert_file: Option<PathBuf>,

    /// That certificate's private key, as PEM
    #[arg(long, env = "EVENTWAIT_KAFKA_KEY_FILE", value_name = "FILE", hide_env_values = true)]
    kafka_key_file: Option<PathBuf>,

    /// The password of an encrypted key
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_KEY_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    kafka_key_password: Option<Secret>,

    /// A file that holds the key's password
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_KEY_PASSWORD_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    kafka_key_password_file: Option<PathBuf>,

    /// Another librdkafka setting, for every client; may be repeated
    #[arg(
        long,
        env = "EVENTWAIT_KAFKA_PROPERTIES",
        value_name = "NAME=VALUE",
        hide_env_values = true
    )]
    kafka_properties: Vec<Secret>,

    #[command(flatten)]
    sign_in: SignInSettings,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Redis security")]
pub struct RedisSecurity {
    /// The ACL user
    #[arg(long, env = "EVENTWAIT_REDIS_USERNAME", value_name = "NAME")]
    redis_username: Option<String>,

    /// The password, as it is, with no percent-encoding
    #[arg(
        long,
        env = "EVENTWAIT_REDIS_PASSWORD",
        value_name = "PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    redis_password: Option<Secret>,

    /// A file that holds the password
    #[arg(
        long,
        env = "EVENTWAIT_REDIS_PASSWORD_FILE",
        value_name = "FILE",
        hide_env_values = true
    )]
    redis_password_file: Option<PathBuf>,

    /// The authorities to trust under rediss://, as PEM [default: the system's]
    #[arg(long, env = "EVENTWAIT_REDIS_CA_FILE", value_name = "FILE")]
    redis_ca_file: Option<PathBuf>,

    /// The client certificate for mutual TLS, as PEM
    #[arg(long, env = "EVENTWAIT_REDIS_CERT_FILE", value_name = "FILE")]
    redis_cert_file: Option<PathBuf>,

    /// That certificate's private key, as PEM, not encrypted
    #[arg(long, env = "EVENTWAIT_REDIS_KEY_FILE", value_name = "FILE", hide_env_values = true)]
    redis_key_file: Option<PathBuf>,

    /// The host name in every node's certificate [default: each node's own address]
    #[arg(long, env = "EVENTWAIT_REDIS_TLS_SERVER_NAME", value_name = "NAME")]
    redis_tls_server_name: Option<String>,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

impl KafkaSecurity {
    pub fn properties(&self) -> Result<Properties, SettingsError> {
        let mut properties = Properties::default();
        properties.set("security.protocol", &*name(self.kafka_security_protocol));
        self.add_sasl(&mut properties)?;
        self.add_tls(&mut properties)?;
        for pair in &self.kafka_properties {
            let name = properties
                .pass_through(pair)
                .or_else(|problem| refuse(format!("kafka_properties: {problem}")))?;
            if let Some(remedy) = self.without_tls().filter(|_| name.starts_with("ssl.")) {
                return refuse(format!("kafka_properties: {name} would be unused; {remedy}"));
            }
        }
        // The system's OpenSSL knows where its authorities are. Ours looks in /usr/local/ssl.
        if cfg!(feature = "vendored-openssl") && self.without_tls().is_none() {
            properties.probe_for_authorities(|name| std::env::var_os(name).is_some());
        }
        Ok(properties)
    }

    /// Call it once [`Self::properties`] has accepted the settings.
    pub fn sign_in(&self, brokers: &[&str]) -> Result<Option<Arc<SignIn>>, SettingsError> {
        self.sign_in.build(
            match (self.kafka_sasl_mechanism, &self.kafka_username, self.password()?) {
                (Some(Mechanism::OAuthBearer), Some(id), Some(secret)) => {
                    SignInMethod::Oidc { id, secret }
                }
                (Some(Mechanism::MskIam), ..) => SignInMethod::MskIam { brokers },
                _ => SignInMethod::NoTokens,
            },
        )
    }

    fn password(&self) -> Result<Option<Secret>, SettingsError> {
        secret("kafka_password", &self.kafka_password, &self.kafka_password_file)
    }

    fn without_tls(&self) -> Option<&'static str> {
        matches!(self.kafka_security_protocol, Protocol::Plaintext | Protocol::SaslPlaintext)
            .then_some("set kafka_security_protocol to ssl or sasl_ssl")
    }

    fn add_sasl(&self, properties: &mut Properties) -> Result<(), SettingsError> {
        let protocol = self.kafka_security_protocol;
        let sasl = matches!(protocol, Protocol::SaslPlaintext | Protocol::SaslSsl);
        // MSK takes its tokens through OAUTHBEARER too.
        let is_iam = matches!(self.kafka_sasl_mechanism, Some(Mechanism::MskIam));
        let mechanism =
            if is_iam { Some(Mechanism::OAuthBearer) } else { self.kafka_sasl_mechanism };
        let mechanism = mechanism.map(|mechanism| name(mechanism).as_str().into());
        let username = self.kafka_username.as_deref().filter(|name| !name.is_empty());
        for (key, property, value) in [
            ("kafka_username", "sasl.username", username.map(Secret::from)),
            ("kafka_password", "sasl.password", self.password()?),
            ("kafka_sasl_mechanism", "sasl.mechanism", mechanism),
        ] {
            let is_unused = is_iam && property != "sasl.mechanism";
            match value {
                None if is_unused => {}
                Some(_) if is_unused => {
                    refuse(format!("{key} would be unused with AWS_MSK_IAM; leave it out"))?
                }
                Some(value) if sasl => properties.set(property, value),
                Some(_) => refuse(format!(
                    "{key} would be unused without SASL; set kafka_security_protocol to sasl_ssl \
                     or sasl_plaintext"
                ))?,
                None if sasl => refuse(format!(
                    "kafka_security_protocol {} needs {key}; set it",
                    name(protocol)
                ))?,
                None => {}
            }
        }
        Ok(())
    }

    fn add_tls(&self, properties: &mut Properties) -> Result<(), SettingsError> {
        let files = [&self.kafka_ca_file, &self.kafka_cert_file, &self.kafka_key_file];
        let tls = read_tls("kafka", files, self.without_tls())?;
        // Paths and not contents, so that each new client reads the files as they then are.
        let names = ["ssl.ca.location", "ssl.certificate.location", "ssl.key.location"];
        for (property, file) in names.into_iter().zip(files) {
            if let Some(path) = file {
                properties.set(property, &*path.to_string_lossy());
            }
        }
        let password =
            secret("kafka_key_password", &self.kafka_key_password, &self.kafka_key_password_file)?;
        match (tls.identity, password) {
            (Some(_), Some(password)) => properties.set("ssl.key.password", password),
            (None, Some(_)) => refuse(
                "kafka_key_password would be unused without a key; set kafka_key_file, or \
                 kafka_password if it is the SASL password",
            )?,
            (Some((_, key)), None) if is_encrypted(&key) => {
                refuse("kafka_key_file is encrypted; set kafka_key_password")?;
            }
            (_, None) => {}
        }
        Ok(())
    }
}

impl RedisSecurity {
    pub fn secure(&self, address: Address) -> Result<Address, SettingsError> {
        let password = secret("redis_password", &self.redis_password, &self.redis_password_file)?;
        let username = self.redis_username.as_deref().filter(|name| !name.is_empty());
        let address = address.with_credentials(username, password.as_ref()).or_else(refuse)?;
        let files = [&self.redis_ca_file, &self.redis_cert_file, &self.redis_key_file];
        let off = (!address.has_tls()).then_some("begin the redis setting with rediss://");
        let TlsFiles { authorities, identity } = read_tls("redis", files, off)?;
        if identity.as_ref().is_some_and(|(_, key)| is_encrypted(key)) {
            return refuse("redis_key_file is encrypted; decrypt it with `openssl pkey`");
        }
        let address = address.with_certificates(authorities, identity).or_else(refuse)?;
        match (self.redis_tls_server_name.as_deref().filter(|name| !name.is_empty()), off) {
            (None, _) => Ok(address),
            (Some(name), None) => address.with_server_name(name).or_else(refuse),
            (Some(_), Some(remedy)) => {
                refuse(format!("redis_tls_server_name would be unused without TLS; {remedy}"))
            }
        }
    }
}
