//! Granting the manual's ACLs. The Rust client has no call for that, so this speaks the protocol.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::MANUAL;
use crate::support::wait;

/// A column of the manual's table.
#[derive(Clone, Copy)]
pub enum Needs {
    Serve = 3,
    Rebuild = 4,
}

const DESCRIBE_ACLS: i16 = 29;
const CREATE_ACLS: i16 = 30;
const LITERAL: u8 = 3;
const PREFIXED: u8 = 4;
const ALLOW: u8 = 3;

/// Returns once the broker applies them. `broker` is a plaintext listener, open to anyone.
pub fn grant(broker: &str, user: &str, namespace: &str, needs: Needs) {
    let principal = string(&format!("User:{user}"));
    let mut acls = Vec::new();
    for cells in MANUAL.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>()) {
        let resource = match cells.get(1) {
            Some(&"Topic") => 2,
            Some(&"Group") => 3,
            Some(&"TransactionalId") => 5,
            _ => continue,
        };
        let name = cells[2].trim_matches('`').replace("eventwait", namespace);
        let pattern = if name.ends_with('*') { PREFIXED } else { LITERAL };
        for operation in cells[needs as usize].split_terminator(", ") {
            let (name, host) = (string(name.trim_end_matches('*')), string("*"));
            let verdict = [code(operation), ALLOW];
            acls.push([&[resource][..], &name, &[pattern], &principal, &host, &verdict].concat());
        }
    }
    assert!(!acls.is_empty(), "the manual's table was not found");
    call(broker, CREATE_ACLS, &[&(acls.len() as i32).to_be_bytes()[..], &acls.concat()].concat());
    // An ACL is also the filter that finds it.
    for acl in acls {
        wait::until("the broker to know an ACL", || {
            call(broker, DESCRIBE_ACLS, &acl).windows(principal.len()).any(|part| part == principal)
        });
    }
}

fn code(operation: &str) -> u8 {
    match operation {
        "Read" => 3,
        "Write" => 4,
        "Create" => 5,
        "Describe" => 8,
        "DescribeConfigs" => 10,
        other => panic!("the manual has the unknown operation {other:?}"),
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i16).to_be_bytes(), text.as_bytes()].concat()
}

/// Sends version 1 of a request, and gives the response.
fn call(broker: &str, key: i16, body: &[u8]) -> Vec<u8> {
    let (version, correlation) = (1i16.to_be_bytes(), 0i32.to_be_bytes());
    let request = [&key.to_be_bytes()[..], &version, &correlation, &string("tests"), body].concat();
    let mut stream = TcpStream::connect(broker).unwrap();
    stream.set_read_timeout(Some(wait::TIMEOUT)).unwrap();
    stream.write_all(&[&(request.len() as i32).to_be_bytes()[..], &request].concat()).unwrap();
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut response = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut response).unwrap();
    response
}
