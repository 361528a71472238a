//! Redis over TLS, as an ACL user.

use std::process::Command;

use super::certificates::{Certificates, HOSTED_NAME};
use super::secured_redis::{ADMIN_PASSWORD, SecuredRedis, documented_acl, log_in, tls_options};
use super::*;

fn serve(ns: &Namespace, certificates: &Certificates, url: &str) -> Command {
    let mut command = ns.serve(&["--redis", url]);
    log_in(&mut command, ns, certificates);
    command
}

#[test]
fn it_serves_over_tls_with_secrets_in_files_beside_the_settings() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let redis = SecuredRedis::start(&ns, &certificates, &["--tls-auth-clients", "no"]);
    certificates.write("url", &format!("{}\n", redis.url()));
    certificates.write("crlf", &format!("{PASSWORD}\r\n"));
    let settings = format!(
        "kafka = '{0}'\nnamespace = '{1}'\nhttp = '127.0.0.1:0'\npartitions = 3\nshards = 4\n\
         redis_file = 'url'\nredis_ca_file = 'ca.pem'\n\
         redis_username = '{1}'\nredis_password_file = 'crlf'\n\
         [kafka_properties]\nclient.id = 'passed-through'\n'debug' = 'broker'",
        servers::kafka(),
        ns.name
    );
    let config = certificates.write("eventwait.toml", &settings);

    let instance = assert_serves(&ns, process::eventwait().args(["serve", "--config", &config]));

    redis.assert_sufficed(&ns);
    assert!(instance.process.stderr().contains("passed-through#consumer"));
    assert!(instance.process.stderr().contains("passed-through#producer"));
}

#[test]
fn tls_and_the_user_carry_over_to_the_nodes_of_a_cluster() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let options = format!(
        "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.1 --cluster-port {}",
        ports::free_port()
    );
    let redis = SecuredRedis::start(&ns, &certificates, &options.split(' ').collect::<Vec<_>>());
    redis.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    assert_gives_up_at_once(&mut serve(&ns, &certificates, &redis.url()), &["docs/security.md"]);
    redis.run::<()>(&["ACL", "SETUSER", &ns.name, "+cluster|slots"]);
    redis.run::<()>(&["ACL", "LOG", "RESET"]);

    let _instance = assert_serves(&ns, &mut serve(&ns, &certificates, &redis.url()));

    redis.assert_sufficed(&ns);
}

#[test]
fn nodes_that_announce_addresses_may_share_a_certificate_for_one_host_name() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let options = format!(
        "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.1 --cluster-port {} \
         --tls-cert-file {} --tls-key-file {}",
        ports::free_port(),
        certificates.path("hosted.pem"),
        certificates.path("hosted.key")
    );
    let redis = SecuredRedis::start(&ns, &certificates, &options.split(' ').collect::<Vec<_>>());
    redis.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    redis.run::<()>(&["ACL", "SETUSER", &ns.name, "+cluster|slots"]);
    let named = |name: &str| {
        let mut command = serve(&ns, &certificates, &redis.url());
        command.env("EVENTWAIT_REDIS_TLS_SERVER_NAME", name);
        command
    };

    let _instance = assert_serves(&ns, &mut named(HOSTED_NAME));

    redis.assert_sufficed(&ns);
    // The listener comes back by itself.
    assert_eq!(redis.run::<u32>(&["CLIENT", "KILL", "TYPE", "pubsub"]), 1);
    redis.assert_sufficed(&ns);
    for mut command in [serve(&ns, &certificates, &redis.url()), named("other.invalid")] {
        assert_gives_up_at_once(&mut command, &["not trusted", "redis_tls_server_name"]);
    }
    assert_fails(&mut named("cache.invalid:6380"), 2, &["redis_tls_server_name", "host name"]);
    let mut plain = ns.serve(&["--redis-tls-server-name", HOSTED_NAME]);
    assert_fails(&mut plain, 2, &["redis_tls_server_name would be unused", "rediss://"]);
}

#[test]
fn tls_and_the_user_carry_over_to_the_primary_that_a_sentinel_names() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let redis = SecuredRedis::start(&ns, &certificates, &[]);
    let config = format!(
        "bind 127.0.0.1\nport 0\ntls-replication yes\nrequirepass {MARK}-sentinel\n\
         sentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main {ADMIN_PASSWORD}\n",
        redis.tls_port
    );
    let port = ports::free_port();
    let sentinel = Process::spawn(
        Command::new(servers::redis_program())
            .args([&certificates.write("sentinel.conf", &config), "--sentinel"])
            .args(tls_options(&certificates, port)),
    );
    wait::until("the Sentinel to start", || sentinel.stdout().contains("+monitor"));
    let with_password = |password: &str| {
        let mut command = serve(&ns, &certificates, &format!("rediss://127.0.0.1:{port}"));
        let file = certificates.write("sentinel-password", password);
        command.args(["--redis-sentinel-master", "main", "--redis-sentinel-password-file", &file]);
        command
    };
    assert_gives_up_at_once(&mut with_password(WRONG), &["Sentinel", "redis_sentinel_password"]);

    let _instance = assert_serves(&ns, &mut with_password(&format!("{MARK}-sentinel\n")));

    redis.assert_sufficed(&ns);
}

#[test]
fn each_failed_handshake_is_explained() {
    let (ns, certificates) = (Namespace::new(), Certificates::new());
    let redis = SecuredRedis::start(&ns, &certificates, &[]);
    let secured = || serve(&ns, &certificates, &redis.url());
    let [stranger, its_key] = ["stranger.pem", "stranger.key"].map(|name| certificates.path(name));

    for (flags, words) in [
        (["--redis-password", WRONG], ["refused the authentication", "redis_password"]),
        (["--redis-ca-file", &stranger], ["not trusted", "redis_ca_file"]),
        (["--redis-key-file", &its_key], ["is the key of", "redis_key_file"]),
    ] {
        assert_gives_up_at_once(secured().args(flags), &words);
    }
    let by_another_name = redis.url().replace("127.0.0.1", "localhost");
    assert_gives_up(&mut serve(&ns, &certificates, &by_another_name), &["names this host"]);
    assert_gives_up(
        secured().env_remove("EVENTWAIT_REDIS_CERT_FILE").env_remove("EVENTWAIT_REDIS_KEY_FILE"),
        &["client certificate", "redis_cert_file"],
    );
    let plaintext = redis.url().replace("rediss", "redis");
    assert_gives_up(&mut ns.serve(&["--redis", &plaintext]), &["rediss://"]);
    assert_gives_up(
        &mut serve(&ns, &certificates, &servers::redis().replace("redis:", "rediss:")),
        &["this port has TLS"],
    );
}

/// Some commands run only after an hour, or for a very large activity.
#[test]
fn the_manual_allows_every_command_that_the_source_has_and_no_other() {
    let command = regex::Regex::new(r#"(?:cmd|cmd\.arg|call|each)\(\s*["']([A-Z]+)["']"#).unwrap();
    let mut used = std::collections::BTreeSet::from(["subscribe".to_owned()]);
    for directory in ["src/store/backend/redis", "src/store/backend/redis/lua"] {
        for file in
            std::fs::read_dir(format!("{}/{directory}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        {
            let source = std::fs::read_to_string(file.unwrap().path()).unwrap_or_default();
            used.extend(command.captures_iter(&source).map(|found| found[1].to_lowercase()));
        }
    }
    let is_optional =
        |name: &str| ["`", "\\|"].iter().any(|end| MANUAL.contains(&format!("| `+{name}{end}")));
    // `LIMIT` is an option, which the source writes just as it does a command.
    used.retain(|name| !["sentinel", "limit"].contains(&name.as_str()) && !is_optional(name));

    let allowed = documented_acl().split(' ').filter_map(|word| word.strip_prefix('+'));
    let allowed = allowed.map(|name| name.split('|').next().unwrap().to_owned());

    assert_eq!(used, allowed.collect());
}

/// A `volatile-*` policy is accepted because it finds nothing to evict. The test above ties the
/// manual's commands to the source.
#[test]
fn no_command_that_the_store_uses_can_give_a_key_a_ttl() {
    let named = regex::Regex::new(r"[ `]\+([a-z]+)").unwrap();
    let commands: Vec<_> = named.captures_iter(MANUAL).map(|found| found[1].to_owned()).collect();
    assert!(["hset", "unlink"].iter().all(|name| commands.iter().any(|found| found == name)));
    let sets_ttl = regex::Regex::new("expire|etex$|^(set|restore|copy|migrate)$").unwrap();
    assert_eq!(Vec::from_iter(commands.iter().filter(|name| sets_ttl.is_match(name))), [""; 0]);
}
