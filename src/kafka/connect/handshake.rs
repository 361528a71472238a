//! What librdkafka's error texts about TLS and SASL call for.
//!
//! Its error codes do not tell these apart, and a call that they hold up only times out.

pub struct Diagnosis {
    /// Any one suffices. `*` separates parts that must all be there.
    signs: &'static [&'static str],
    pub remedy: &'static str,
    /// A connection that merely closes may be a broker restarting, and is worth another try.
    pub lasting: bool,
}

/// The first that fits applies.
const DIAGNOSES: [Diagnosis; 9] = [
    Diagnosis {
        signs: &["Unsupported SASL mechanism"],
        remedy: "set kafka_sasl_mechanism to one that the broker supports",
        lasting: true,
    },
    Diagnosis {
        signs: &["Request not valid in current SASL state"],
        remedy: "this listener has no SASL; check the port, and kafka_security_protocol",
        lasting: true,
    },
    Diagnosis {
        signs: &["invalid_token", "insufficient_scope", "SASL*Access denied"],
        remedy: "the broker refused the token; check that it trusts the issuer, and the token's \
                 scope and extensions, or for MSK the IAM policy and kafka_aws_region",
        lasting: true,
    },
    Diagnosis {
        signs: &["Authentication failed", "nvalid credentials", "ServerSignature mismatch"],
        remedy: "the broker refused the credentials; correct kafka_username, kafka_password or \
                 kafka_sasl_mechanism",
        lasting: true,
    },
    Diagnosis {
        signs: &["certificate verify failed", "Failed to verify broker certificate"],
        remedy: "the broker's certificate is not trusted; set kafka_ca_file to the authority that \
                 signed it, and check that it is in date and names the broker's host",
        lasting: true,
    },
    Diagnosis {
        signs: &[
            "alert bad certificate",
            "alert certificate",
            "alert unknown ca",
            "client SSL authentication might be required",
        ],
        remedy: "the broker wants a client certificate that it trusts; set kafka_cert_file and \
                 kafka_key_file",
        lasting: true,
    },
    Diagnosis {
        signs: &["ssl.key.location failed", "Private key check failed"],
        remedy: "check that kafka_key_file is the key of kafka_cert_file, and kafka_key_password",
        lasting: true,
    },
    Diagnosis {
        signs: &["Disconnected*in state UP"],
        remedy: "check that the broker is running; if this listener needs SASL, set \
                 kafka_security_protocol to sasl_ssl or sasl_plaintext, with a user and password",
        lasting: false,
    },
    Diagnosis {
        signs: &[
            "Disconnected*in state APIVERSION_QUERY",
            "Invalid response size",
            "SSL handshake failed",
        ],
        remedy: "check that the broker is running, and that kafka_security_protocol matches this \
                 port: ssl or sasl_ssl if it has TLS, and plaintext or sasl_plaintext if not",
        lasting: false,
    },
];

pub fn diagnose(last_error: &str) -> Option<&'static Diagnosis> {
    let shows = |sign: &&str| sign.split('*').all(|part| last_error.contains(part));
    DIAGNOSES.iter().find(|known| known.signs.iter().any(shows))
}
