use super::{APPROVALS, REVIEW, clean, read};
use crate::curam::{Definition, Severity, parse};
use crate::rules::{Limits, Need};

fn names(definition: &Definition) -> Vec<&str> {
    definition.names().map(|name| name.as_str()).collect()
}

#[test]
fn a_lone_event_wait_answers_to_the_stem_and_to_its_full_name() {
    assert_eq!(names(&clean(APPROVALS)[0]), ["f", "f:10"]);
    assert_eq!(names(&clean(APPROVALS.replace(r#" id="10""#, ""))[0]), ["f"]);
}

#[test]
fn each_event_wait_of_a_process_is_named_by_the_nearest_id() {
    assert_eq!(clean(REVIEW).iter().map(names).collect::<Vec<_>>(), [["f:2"], ["f:3"]]);
}

#[test]
fn wait_on_all_events_is_false_when_absent_and_has_any_case() {
    let need = |with| clean(APPROVALS.replace(r#"wait-on-all-events="true""#, with))[0].need();
    assert_eq!(need(""), Need::Any);
    assert_eq!(need("wait-on-all-events='False'"), Need::Any);
    assert_eq!(need("wait-on-all-events=' TRUE '"), Need::All);
}

#[test]
fn files_as_people_save_them_give_the_same_definitions() {
    let declaring = |encoding| REVIEW.replace("UTF-8", encoding);
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let prefixed = (REVIEW.replace('<', "<w:").replace("<w:/", "</w:").replace("<w:?", "<?"))
        .replace(r#"id="900""#, r#"id="900" xmlns:w="urn:w" xmlns:id="urn:id""#);
    let variants: [Vec<u8>; _] = [
        format!("\u{feff}{REVIEW}").into(),
        utf16(&declaring("UTF-16"), u16::to_le_bytes),
        utf16(REVIEW, u16::to_be_bytes),
        declaring("utf-16").into(),
        declaring("ISO-8859-1").chars().map(|character| character as u8).collect(),
        format!("\n{}", REVIEW.replace('\n', "\r\n")).into(),
        prefixed.into(),
        REVIEW.replace(">Reviewers<", ">\n Re<!-- x -->view<![CDATA[er]]>&#115; <").into(),
        REVIEW.replace(r#"="Claim""#, r#"=" Claim ""#).replace("ü", "&#xFC;").into(),
        REVIEW.replace("[Context_Parallel.", " [ Context_Parallel . ").into(),
        REVIEW.replace("<events>", "<events>...").into(),
        REVIEW.replace("?>", "?><!DOCTYPE workflow-process SYSTEM \"absent.dtd\">").into(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        assert_eq!(clean(variant), clean(REVIEW), "variant {number}");
    }
}

#[test]
fn a_definition_survives_being_stored() {
    for definition in clean(REVIEW) {
        let bytes = postcard::to_stdvec(&definition).unwrap();
        assert_eq!(postcard::from_bytes::<Definition>(&bytes).unwrap(), definition);
    }
}

/// Changes the process file once, and expects one diagnostic.
fn assert_reports(severity: Severity, (from, to, line, cause): (&str, &str, usize, &str)) {
    let loaded = read(REVIEW.replacen(from, to, 1));
    let [diagnostic] = &loaded.diagnostics[..] else { panic!("{to}: {:?}", loaded.diagnostics) };
    assert_eq!((diagnostic.severity, diagnostic.line), (severity, line), "{diagnostic}");
    assert!(diagnostic.message.contains(cause), "{diagnostic}");
    assert_eq!(loaded.definitions.len(), if severity == Severity::Error { 0 } else { 2 });
}

#[test]
fn an_error_is_reported_at_its_line() {
    for row in [
        (r#"events="true""#, r#"events="yes""#, 36, r#"write "true" or "false""#),
        (r#" event-type="Done""#, "", 38, "needs the attribute event-type"),
        (
            r#"<event-match-attribute wdo-name="Claim" name="claimID"/>"#,
            "",
            38,
            "has no event-match",
        ),
        ("<list-wdo-name>Reviewers", "<list-wdo-name>Claim", 45, "make the two names equal"),
        ("occurrenceCount]", "occurrenceCount", 70, "List[0]"),
        ("Context_Parallel.occurrenceCount", "-1", 70, "List[0]"),
        ("Context_Parallel.occurrenceCount", "1.5", 70, "List[0]"),
        ("3600", "1h", 53, "whole number"),
        ("<seconds>3600</seconds>", "", 53, "exactly one"),
        (r#"id="3""#, r#"id="2""#, 67, "a second event-wait"),
        ("</events>", "</event>", 50, "not well-formed"),
        ("</workflow-process>", "", 2, "never closed"),
        ("</workflow-process>", "</workflow-process><a/>", 78, "second root"),
    ] {
        assert_reports(Severity::Error, row);
    }
}

#[test]
fn references_are_checked_against_the_declarations() {
    for row in [
        (r#"wdo-name="Claim""#, r#"wdo-name="Clam""#, 39, r#"did you mean "Claim"?"#),
        (r#"name="claimID""#, r#"name="claimId""#, 39, r#"did you mean "claimID"?"#),
        (r#"wdo-name="Claim""#, r#"wdo-name="Claim[0]""#, 39, "is not a list"),
        ("[Context_Parallel.occurrenceCount]", "", 70, "is a list"),
        ("Context_Parallel.occurrenceCount", "Counter.n", 70, "is not declared"),
        ("Context_Parallel.occurrenceCount", "Claim.office", 70, "use a count"),
        (r#"name="warnSeconds""#, r#"name="office""#, 58, "number of seconds"),
    ] {
        assert_reports(Severity::Error, row);
    }
}

#[test]
fn what_is_doubtful_or_not_read_is_a_warning_at_its_line() {
    for row in [
        (r#"identifier="2""#, r#"identifier="1""#, 41, "used twice"),
        ("</events>", "</events><deadline><a/></deadline>", 50, "in the registration"),
        ("</event>", "<output-mappings/></event>", 40, r#""output-mappings" is not read"#),
        ("wait-on-all-events", "waitOnAllEvents", 36, "did you mean"),
        ("occurrenceCount", "occurenceCount", 70, "did you mean"),
    ] {
        assert_reports(Severity::Warning, row);
    }
}

#[test]
fn reminders_are_found_inside_a_deadline_and_beside_the_event_wait() {
    let wrapped = REVIEW.replace("<reminders>", "<deadline><reminders>");
    let wrapped = wrapped.replace("</reminders>", "</reminders></deadline>");
    assert_eq!(read(wrapped).definitions, clean(REVIEW));
    let beside = REVIEW.replacen("</event-wait>", "", 1);
    assert_eq!(clean(beside.replace("<reminders>", "</event-wait><reminders>")), clean(REVIEW));
}

#[test]
fn declared_entities_are_never_expanded() {
    let doctype = r#"?><!DOCTYPE a [<!ENTITY in "Done"><!ENTITY out SYSTEM "absent.txt">]>"#;
    for (from, to) in [("Done", "&in;"), ("Bonn", "&out;")] {
        let loaded = read(REVIEW.replace("?>", doctype).replace(from, to));
        assert!(loaded.has_errors());
        assert!(loaded.diagnostics[0].message.contains(to), "{:?}", loaded.diagnostics);
    }
}

#[test]
fn bytes_that_belie_the_declared_encoding_are_an_error_at_their_place() {
    let loaded = read(REVIEW.chars().map(|character| character as u8).collect::<Vec<_>>());
    assert!(
        loaded.diagnostics[0].to_string().starts_with("dir/f.xml:16:28: error: this is not UTF-8")
    );
}

#[test]
fn only_a_process_may_be_without_an_event_wait() {
    assert_eq!(read("<workflow-process/>").diagnostics[0].severity, Severity::Warning);
    for xml in ["", "<project/>", "<event-wait/>"] {
        assert!(read(xml).has_errors(), "{xml}");
    }
}

#[test]
fn a_file_past_a_limit_is_refused_with_its_name() {
    let defaults = Limits::default();
    for (xml, limits, name) in [
        ("<a>".repeat(100_000), defaults, "max_nesting"),
        (REVIEW.into(), Limits { definition_size: 100, ..defaults }, "max_definition_size"),
        (REVIEW.replace("Done", &"x".repeat(513)), defaults, "max_id_size"),
        (REVIEW.replace("Bonn", &"x".repeat(513)), defaults, "max_id_size"),
    ] {
        let loaded = parse("f.xml", xml.as_bytes(), &limits);
        assert!(loaded.has_errors() && loaded.diagnostics[0].message.contains(name), "{name}");
    }
}

#[test]
fn a_damaged_file_gives_either_definitions_or_a_reason() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..1000 {
        let mut bytes = REVIEW.as_bytes().to_vec();
        let start = random.usize(..bytes.len() - 30);
        bytes.splice(start..start + random.usize(..30), random.choice(*b"<>&\"/[\xff "));
        let loaded = read(&bytes);
        assert_eq!(loaded.definitions.is_empty(), loaded.has_errors(), "{:?}", loaded.diagnostics);
    }
}
