//! MSK's IAM sign-in. Only AWS can verify a token, so a stand-in for the broker takes one, and AWS's
//! SDK signs the same request again.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

const API_VERSIONS: i16 = 18;
const SASL_HANDSHAKE: i16 = 17;
const SASL_AUTHENTICATE: i16 = 36;

/// Answers as a broker does until the client sends its token. Gives that, and the handshake.
fn take_token(mut stream: TcpStream) -> Option<(String, String)> {
    stream.set_nonblocking(false).unwrap();
    let mut handshake = String::new();
    loop {
        let mut size = [0; 4];
        stream.read_exact(&mut size).ok()?;
        let mut request = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut request).ok()?;
        let text = String::from_utf8_lossy(&request);
        let body = match i16::from_be_bytes([request[0], request[1]]) {
            // In version 3: no error, the three of them from version 0 to 1, and no throttling.
            API_VERSIONS => {
                let offered = [SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE];
                let each = offered.map(|key| [0, key as u8, 0, 0, 0, 1, 0]);
                [&[0, 0, 4], each.as_flattened(), &[0; 5]].concat()
            }
            SASL_HANDSHAKE => {
                handshake = text.into_owned();
                b"\0\0\0\0\0\x01\0\x0bOAUTHBEARER".to_vec()
            }
            _ => {
                return Some((
                    text.split_once("auth=Bearer ")?.1.split('\x01').next()?.to_owned(),
                    handshake,
                ));
            }
        };
        stream
            .write_all(&[&(body.len() as u32 + 4).to_be_bytes(), &request[4..8], &body].concat())
            .ok()?;
    }
}

#[test]
fn the_token_for_msk_is_signed_as_aws_signs_it() {
    for keys in
        [&["AKIAEXAMPLE", "hunter2/secret+key"][..], &["ASIAEXAMPLE", "hunter2", "session/+ =="]]
    {
        let (ns, broker) = (Namespace::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        broker.set_nonblocking(true).unwrap();
        let mut serve = ns.serve(&["--kafka", &broker.local_addr().unwrap().to_string()]);
        serve.args([
            "--kafka-security-protocol",
            "sasl_plaintext",
            "--kafka-sasl-mechanism",
            "AWS_MSK_IAM",
        ]);
        // With nothing else in its environment, it has no other source of credentials to try.
        serve
            .args(["--kafka-aws-region", "eu-west-1"])
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true");
        serve.envs(
            ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
                .into_iter()
                .zip(keys),
        );
        let process = Process::spawn(serve.env("EVENTWAIT_LOG_LEVEL", "trace"));

        let (token, handshake) =
            wait::until_some("a token", || take_token(broker.accept().ok()?.0));

        assert!(handshake.ends_with("OAUTHBEARER"));
        let verdict = python::run(
            "tests/python/verify_msk_token.py",
            &[&[&token, "eu-west-1"], keys].concat(),
        );
        assert_eq!(verdict, "the signature is right\n");
        assert_discreet(&process.output().replace(&token, MARK));
    }
}
