//! The `EVENTWAIT_BENCH_*` variables.

use crate::support::size;

pub fn count(name: &str, default: usize) -> usize {
    size(name, default as i64) as usize
}

pub fn runs() -> usize {
    count("RUNS", 3)
}

pub fn text(name: &str, default: &str) -> String {
    let given = std::env::var(format!("EVENTWAIT_BENCH_{name}")).ok();
    given.filter(|text| !text.is_empty()).unwrap_or_else(|| default.to_owned())
}

/// Words separated by commas or spaces, each of which `parse` must know.
pub fn list<T>(name: &str, default: &str, parse: impl Fn(&str) -> Option<T>) -> Vec<T> {
    let text = text(name, default);
    let words = text.split([',', ' ']).filter(|word| !word.is_empty());
    let refuse = |word| panic!("{word:?} cannot be in {name}, which is by default: {default}");
    words.map(|word| parse(word).unwrap_or_else(|| refuse(word))).collect()
}

/// The `options` that the list names.
pub fn chosen<'a, T: Copy>(
    name: &str,
    default: &str,
    options: &[(&'a str, T)],
) -> Vec<(&'a str, T)> {
    list(name, default, |word| options.iter().find(|(name, _)| *name == word).copied())
}
