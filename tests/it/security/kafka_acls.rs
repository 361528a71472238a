//! Granting and revoking ACLs. The Rust client has no call for that, so this speaks the protocol.

use super::MANUAL;
use crate::faults::kafka_protocol::{call, string};
use crate::support::wait;

/// A column of the manual's table.
#[derive(Clone, Copy)]
pub enum Needs {
    Serve = 3,
    Rebuild = 4,
}

const DESCRIBE_ACLS: i16 = 29;
const CREATE_ACLS: i16 = 30;
const DELETE_ACLS: i16 = 31;
const TOPIC: u8 = 2;
const LITERAL: u8 = 3;
const PREFIXED: u8 = 4;
const ALLOW: u8 = 3;

/// Returns once the broker applies them. `broker` is a plaintext listener, open to anyone.
pub fn grant(broker: &str, user: &str, namespace: &str, needs: Needs) {
    let mut acls = Vec::new();
    for cells in MANUAL.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>()) {
        let resource = match cells.get(1) {
            Some(&"Topic") => TOPIC,
            Some(&"Group") => 3,
            Some(&"TransactionalId") => 5,
            _ => continue,
        };
        let name = cells[2].trim_matches('`').replace("eventwait", namespace);
        let pattern = if name.ends_with('*') { PREFIXED } else { LITERAL };
        for operation in cells[needs as usize].split_terminator(", ") {
            acls.push(acl(user, resource, name.trim_end_matches('*'), pattern, operation));
        }
    }
    assert!(!acls.is_empty(), "the manual's table was not found");
    change(broker, CREATE_ACLS, user, &acls);
}

pub fn allow(broker: &str, user: &str, topic: &str, operation: &str) {
    change(broker, CREATE_ACLS, user, &[acl(user, TOPIC, topic, LITERAL, operation)]);
}

pub fn revoke(broker: &str, user: &str, topic: &str, operation: &str) {
    change(broker, DELETE_ACLS, user, &[acl(user, TOPIC, topic, LITERAL, operation)]);
}

fn principal(user: &str) -> Vec<u8> {
    string(&format!("User:{user}"))
}

/// An ACL is also the filter that finds it.
fn acl(user: &str, resource: u8, name: &str, pattern: u8, operation: &str) -> Vec<u8> {
    let verdict = [code(operation), ALLOW];
    [&[resource][..], &string(name), &[pattern], &principal(user), &string("*"), &verdict].concat()
}

/// Creates or deletes ACLs, and waits until the broker applies that.
fn change(broker: &str, key: i16, user: &str, acls: &[Vec<u8>]) {
    call(broker, key, 1, &[&(acls.len() as i32).to_be_bytes()[..], &acls.concat()].concat());
    let principal = principal(user);
    for acl in acls {
        wait::until("the broker to know of an ACL's change", || {
            let found = call(broker, DESCRIBE_ACLS, 1, acl);
            found.windows(principal.len()).any(|part| part == principal) == (key == CREATE_ACLS)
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
