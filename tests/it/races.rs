//! Records that reach different instances at the same moment.

use crate::support::*;

#[test]
fn a_registration_and_its_event_meet_when_they_race_on_two_instances() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let mut ids = Vec::new();

    // Many small bursts give more chances to interleave than one large batch would.
    for burst in 100..200 {
        let time = now();
        let mut records = Vec::new();
        for pair in 0..PARTITIONS * PARTITIONS {
            let id = format!("race-{burst}-{pair}");
            let name = format!("Race/Run/{id}");
            records.push(Record::command(register(&id, &[&name])).partition(pair / PARTITIONS));
            records.push(Record::event(event(&name)).partition(pair % PARTITIONS));
            ids.push(id);
        }
        fastrand::shuffle(&mut records);
        ns.send_all(records.into_iter().map(|record| record.at(time)));
    }

    assert_eq!(ns.completed_activities(), ids);
}

#[test]
fn of_two_registrations_that_race_for_one_id_exactly_one_is_accepted() {
    let ns = Namespace::new();
    let _instances = ns.start_many::<2>(&[]);
    let ids: Vec<_> = (100..300).map(|n| format!("contested-{n}")).collect();

    let sent = ns.send_all(ids.iter().flat_map(|id| {
        (0..PARTITIONS).map(|n| Record::command(register(id, &[]).with("context", n)).partition(n))
    }));

    assert_eq!(ns.completed_activities(), ids);
    for (id, rivals) in ids.iter().zip(sent.chunks(PARTITIONS as usize)) {
        let winner = ns.satisfied(id).json["context"].clone();
        for loser in rivals.iter().filter(|rival| winner != rival.partition) {
            assert_eq!(ns.dead_letter(loser).error(), "conflict");
        }
    }
}
