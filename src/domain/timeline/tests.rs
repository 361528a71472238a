//! Tests of a timeline.
