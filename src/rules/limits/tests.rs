use crate::base::*;
use crate::rules::*;

#[test]
fn a_record_needs_a_timestamp_at_most_max_clock_ahead_in_the_future() {
    let limits = Limits { clock_ahead: Millis(500), ..Limits::default() };
    for (time, expected) in [
        (Some(0), Ok(0)),
        (Some(10_500), Ok(10_500)),
        (Some(10_501), Err(Code::LimitExceeded)),
        (None, Err(Code::Invalid)),
    ] {
        let checked = limits.check_time(time.map(Timestamp), Timestamp(10_000));
        assert_eq!(checked.map(|time| time.0).map_err(|refusal| refusal.code), expected);
    }
}

#[test]
fn the_defaults_are_those_documented() {
    let Rules { tolerance, event_window, default_lookback, history, limits } = Rules::default();
    let spans = [tolerance, event_window, default_lookback, history, limits.clock_ahead];
    assert_eq!(spans.map(|span| span.to_string()), ["2s", "1h", "0s", "1d", "5m"]);
    assert_eq!([limits.context_size, limits.event_data_size], [65_536; 2]);
    assert_eq!([limits.activity_data_size, limits.definition_size], [1_048_576, 16_777_216]);
    assert_eq!([limits.wait_records, limits.id_size, limits.nesting], [50_000, 512, 64]);
}
