mod loading;
mod reading;
mod resolving;

use super::{Definition, Loaded, parse};
use crate::rules::Limits;

const APPROVALS: &str = include_str!("../../../examples/definitions/approvals.xml");
const REVIEW: &str = include_str!("../../../tests/fixtures/Review_v2.xml");

fn read(xml: impl AsRef<[u8]>) -> Loaded {
    parse("dir/f.xml", xml.as_ref(), &Limits::default())
}

/// The definitions of a file that has nothing wrong with it.
fn clean(xml: impl AsRef<[u8]>) -> Vec<Definition> {
    let loaded = read(xml);
    assert_eq!(loaded.diagnostics, []);
    loaded.definitions
}
