use cel::{Context, Value};

use super::{Term, extract};
use crate::expr::program::{ENV, parse};
use crate::expr::steps::within_budget;
use crate::expr::values::{context_value, event_value};
use crate::expr::{Filter, KeyEvents};
use crate::rules::fixture::{event_with, key};

const DATA: &str =
    r#"{"n":3,"s":"more than sixteen bytes","b":true,"z":null,"l":[{"n":1},2],"m":{"n":2.5}}"#;
/// It has too many members to be searched one by one.
const CONTEXT: &str = r#"{"n":3,"a":0,"b":0,"c":0,"d":0,"e":0,"f":0,"g":0,"h":0,"i":0,"j":0,"k":0,"l":0,"m":0,"o":0,"p":0,"q":0}"#;

const PATHS: &[&str] = &[
    "event",
    "event.time",
    "event.id",
    "event.data.n",
    "event.data.s",
    "event.data.b",
    "event.data.l",
    "event.data.m",
    "event.data.absent.n",
    "event.data.n.n",
    "event.data.l.n",
    "event.data.z.n",
    "context.n",
    ".context.n",
    "other.n",
];

/// Every place in which a path can stand, with `$` for the path.
const PLACES: &[&str] = &[
    "$",
    "$ >= context.n",
    "$ == $",
    "$ / 2 + context.n > 4 || $ in ['3', [2.5]]",
    "event.data.l[$ - 2] == '2'",
    "$ || true",
    "$ || false",
    "true && $",
    "$ && false || $.size() == 2",
    "$ && context.absent",
    "!$ ? true : $",
    "has($.n)",
    "$[0].n == 1",
    "$['n'] == 2.5",
    "$.?n.hasValue()",
    "event.data[?$].hasValue()",
    "$.startsWith('more')",
    "$.matches('^m')",
    "size([$, {'k': $}, {string($): 1}]) == 3",
    "type($) == int",
    "$.all(x, x != context.n)",
    "[1, 3].exists(x, x == $)",
    "[1, 3].map(x, $).size() == 2",
    "[{'n': 9, 'data': {'n': 9}}].all(event, [1].all(x, $ == 9))",
    "[{'n': 9}].all(context, $ == 9)",
    "optional.of({'n': 9}).optMap(context, $ == 9).value()",
    "$.optMap(x, x == 3).value()",
];

#[test]
fn replacing_terms_changes_no_verdict_or_count_of_steps() {
    let (key, events) = (key("a"), [event_with(0, DATA)]);
    let mut library = Context::with_env(ENV.clone());
    library.add_variable_as_val("event", event_value(&key, &events[0]).unwrap());
    library.add_variable_as_val("context", (*context_value(CONTEXT)).clone().unwrap());
    let events = KeyEvents::new(&key, &events);

    for source in PLACES.iter().flat_map(|place| PATHS.iter().map(|path| place.replace('$', path)))
    {
        let (tree, mut expected_steps) = (parse(&source).unwrap().1, 0);
        let expected = match within_budget(&mut expected_steps, || library.resolve(&tree)).unwrap()
        {
            Ok(Value::Bool(truth)) => Some(truth),
            _ => None,
        };
        crate::expr::pattern::end_evaluation();
        let mut filter = Filter::new(&source, Some(CONTEXT), &events);
        let (passes, steps) = (filter.passes(0), filter.steps);
        let error = filter.error();
        // No error shows the name that stands for a term.
        assert!(error.as_ref().is_none_or(|error| !error.contains('#')), "{source}: {error:?}");
        let verdict = error.is_none().then_some(passes);
        assert_eq!((verdict, steps), (expected, expected_steps), "{source}");
    }
}

/// `p` for a path, `c` for a constant, `$` for a payment and brackets for an operation.
fn shape(term: &Term) -> String {
    match term {
        Term::Path(_) => "p".into(),
        Term::Constant(_) => "c".into(),
        Term::Weighed(term) => format!("${}", shape(term)),
        Term::Operation(_, operands) => format!("({}{})", shape(&operands[0]), shape(&operands[1])),
    }
}

#[test]
fn each_whole_term_is_replaced_along_with_its_payment() {
    for (source, expected) in [
        ("event.data.amount >= context.least", "(pp)"),
        ("event.data.amount / 2 in [1, 2] && event.id == 'a'", "((pc)c) (pc)"),
        ("has(event.data.amount)", "p"),
        ("event.data.items[0].sku.startsWith(context)", "(pc) $p"),
        ("event.data.all(x, x in [{context.a: context}])", "p $p $p"),
    ] {
        let terms = extract(&mut parse(source).unwrap().1);
        assert_eq!(Vec::from_iter(terms.iter().map(shape)).join(" "), expected, "{source}");
    }
}
