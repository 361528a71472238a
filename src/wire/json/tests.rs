use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

fn random_value(random: &mut Rng, depth: usize) -> Value {
    let text = |random: &mut Rng| -> String {
        let characters = ['"', '\\', ' ', '\n', '[', '}', ',', ':', 'ü', '😀', 'a'];
        let plain = "x".repeat(random.usize(..20));
        plain
            .chars()
            .chain((0..random.usize(..5)).filter_map(|_| random.choice(characters)))
            .collect()
    };
    let children = 0..random.usize(..4);
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => json!(random.bool()),
        2 => json!(random.i64(..)),
        3 => json!(text(random)),
        4 => children.map(|_| random_value(random, depth - 1)).collect(),
        _ => children.map(|_| (text(random), random_value(random, depth - 1))).collect(),
    }
}

fn rebuild(node: Node<'_>, document: &str) -> Value {
    assert!(document[node.at()..].starts_with(node.text()));
    match node.kind() {
        Kind::Array => node.items().map(|item| rebuild(item, document)).collect(),
        Kind::Object => (node.members())
            .map(|(name, value)| (name.string().unwrap().into_owned(), rebuild(value, document)))
            .collect(),
        Kind::String => json!(node.string().unwrap()),
        _ => node.text().parse().unwrap(),
    }
}

#[test]
fn walking_and_minifying_agree_with_serde_json() {
    let mut random = Rng::with_seed(2);
    for _ in 0..2000 {
        let value = random_value(&mut random, 4);
        for document in [format!("{value}"), format!("\u{feff} \r\n{value:#}\t")] {
            let root = parse(document.as_bytes()).unwrap();
            assert_eq!(rebuild(root, &document), value);
            assert_eq!(root.minified(), value.to_string());
        }
    }
}

#[test]
fn damaged_json_is_read_rightly_or_refused_at_a_place_within_it() {
    let mut random = Rng::with_seed(3);
    for _ in 0..5000 {
        let mut bytes = format!("{:#}", random_value(&mut random, 3)).into_bytes();
        let index = random.usize(..bytes.len());
        bytes[index] = *random.choice(b"\"\\{}[],: 0\xff").unwrap();
        match (parse(&bytes), serde_json::from_slice::<Value>(&bytes)) {
            (Ok(root), Ok(value)) => {
                assert_eq!(rebuild(root, str::from_utf8(&bytes).unwrap()), value);
            }
            (Err(error), Err(_)) => assert!(error.at <= bytes.len()),
            (ours, theirs) => panic!("{ours:?} against {theirs:?}"),
        }
    }
}

#[test]
fn a_syntax_error_is_placed_at_its_byte() {
    let text = "\u{feff}{\"ü\": 1,\r\n \"b\": oops}";
    let error = parse(text.as_bytes()).unwrap_err();
    assert_eq!((error.refusal.code, error.at), (Code::Malformed, text.find("oops").unwrap()));
    assert_eq!(parse(b"{\"a\": \"\xfc\"}").unwrap_err().at, 7);
}

#[test]
fn slips_of_handwritten_json_get_their_own_remedy() {
    for (text, remedy) in [
        ("{\"a\": 1,\n}", "remove the comma before it"),
        ("[1, ]", "remove the comma before it"),
        ("// note\n{}", "remove the comment"),
        ("{“a”: 1}", "use straight double quotes"),
    ] {
        let message = parse(text.as_bytes()).unwrap_err().refusal.message;
        assert!(message.ends_with(remedy), "{message}");
    }
}

#[test]
fn nesting_is_allowed_up_to_the_limit_and_refused_at_any_depth_past_it() {
    let check = |text: &str| parse(text.as_bytes())?.check_nesting(&Limits::default());
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_eq!(check(&format!("[{0},{0},\"[[\"]", nested(63))), Ok(()));
    for depth in [65, 500_000] {
        let error = check(&nested(depth)).unwrap_err();
        assert_eq!((error.refusal.code, error.at), (Code::LimitExceeded, 64));
        assert!(error.refusal.message.contains("max_nesting"));
    }
}
