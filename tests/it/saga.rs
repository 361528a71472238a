//! The order saga in `examples/`.

use crate::support::{Namespace, python, servers};

#[test]
fn the_example_saga_reaches_all_three_endings() {
    let ns = Namespace::new();
    let _instance = ns.start(&[]);
    let output =
        python::run("examples/order_saga.py", &[&servers::kafka(), "--namespace", &ns.name]);

    let mut lines: Vec<_> = output.lines().collect();
    lines.sort();
    let (order, _) = lines[0].split_once("-1: ").unwrap();
    assert_eq!(
        lines,
        [
            format!("{order}-1: paid and delivered; close the order"),
            format!("{order}-2: cancelled (card expired); release the stock"),
            format!("{order}-3: overdue; chase {order}-3/b"),
        ]
    );
}
