//! `matches`. Unlike the library's, it bounds the pattern, and does not compile it for every call.
//!
//! `\w` stands for the letters of every script, and takes 50 KB each time that it is repeated, so
//! `\w{3,30}` would be huge. But a pattern tells only a few kinds of character apart. It is compiled
//! for one character of each kind, and a text is spelled with those before it is matched.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use cel::ExecutionError;
use cel::common::types::{CelBool, CelString};
use cel::common::value::CowVal;
use regex_automata::meta::{Config, Regex};
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};
use xxhash_rust::xxh3::xxh3_128;

use super::error::failure;
use super::steps::spend;

pub const MATCHES: &str = "@matches";
const SIZE: usize = 1 << 20;
const COMPILING_STEPS: u64 = 20_000;
/// For each `\w` or `\p`, which is parsed into hundreds of ranges.
const CLASS_STEPS: u64 = 200;
/// A class of more ranges than this is worth shrinking.
const FEW_RANGES: usize = 16;

thread_local! {
    /// Those that this evaluation has paid for, before the last one's.
    static COMPILED: RefCell<[Vec<Pattern>; 2]> = RefCell::default();
}

pub struct Pattern {
    source: Box<str>,
    regex: Regex,
    /// Where each run of characters of one kind starts, and the character that stands for them.
    stand_ins: Vec<(char, char)>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let tree = regex_syntax::parse(source).map_err(|error| {
            let cause = match &error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                other => other.to_string(),
            };
            format!("a pattern is no regular expression: {cause}")
        })?;
        let stand_ins = stand_ins(&tree);
        let single = |&(_, character): &(char, char)| ClassUnicodeRange::new(character, character);
        let ascii = ClassUnicodeRange::new('\0', '\x7f');
        let alphabet = ClassUnicode::new(stand_ins.iter().map(single).chain([ascii]));
        let config =
            Config::new().nfa_size_limit(Some(SIZE)).which_captures(WhichCaptures::Implicit);
        let regex = (Regex::builder().configure(config).build_from_hir(&shrink(tree, &alphabet)))
            .map_err(|_| {
            format!("a pattern compiles to more than {SIZE} bytes; repeat less in it")
        })?;
        Ok(Self { source: source.into(), regex, stand_ins })
    }

    pub fn size(&self) -> usize {
        self.regex.memory_usage()
    }

    fn is_match(&self, text: &str) -> bool {
        let stand_in = |character: char| {
            let runs_before = self.stand_ins.partition_point(|&(start, _)| start <= character);
            runs_before.checked_sub(1).map_or(character, |run| self.stand_ins[run].1)
        };
        let text = match text.is_ascii() {
            true => Cow::Borrowed(text),
            false => text.chars().map(stand_in).collect(),
        };
        self.regex.is_match(&*text)
    }
}

/// Adds each set of characters that `tree` tells from the rest.
fn collect_sets(tree: &Hir, sets: &mut BTreeSet<Vec<ClassUnicodeRange>>) {
    match tree.kind() {
        HirKind::Class(Class::Unicode(class)) => drop(sets.insert(class.ranges().to_vec())),
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            sets.extend(text.chars().map(|one| vec![ClassUnicodeRange::new(one, one)]));
        }
        kind => kind.subs().iter().for_each(|part| collect_sets(part, sets)),
    }
}

/// Characters beyond ASCII are of one kind if they are in the same sets. The first stands for all.
fn stand_ins(tree: &Hir) -> Vec<(char, char)> {
    let mut sets = BTreeSet::new();
    collect_sets(tree, &mut sets);
    if tree.properties().look_set().contains_word_unicode() {
        collect_sets(&regex_syntax::parse(r"\w").expect("it is valid"), &mut sets);
    }
    // A kind is named by the XOR of its sets' hashes, which changes at each end of a range.
    let mut changes = BTreeMap::from([('\u{80}', 0)]);
    for (number, set) in sets.iter().enumerate() {
        let hash = xxh3_128(&number.to_le_bytes());
        let ends = |range: &ClassUnicodeRange| {
            [Some(range.start()), (range.end()..=char::MAX).nth(1)].into_iter().flatten()
        };
        for end in set.iter().flat_map(ends) {
            *changes.entry(end.max('\u{80}')).or_default() ^= hash;
        }
    }
    let (mut kind, mut firsts) = (0, HashMap::new());
    let run = |(start, change): (char, u128)| {
        kind ^= change;
        (start, *firsts.entry(kind).or_insert(start))
    };
    changes.into_iter().map(run).collect()
}

/// `tree`, with its large classes cut down to `alphabet`.
fn shrink(tree: Hir, alphabet: &ClassUnicode) -> Hir {
    let each = |parts: Vec<Hir>| parts.into_iter().map(|part| shrink(part, alphabet)).collect();
    match tree.into_kind() {
        HirKind::Class(Class::Unicode(mut class)) if class.ranges().len() > FEW_RANGES => {
            class.intersect(alphabet);
            Hir::class(Class::Unicode(class))
        }
        HirKind::Repetition(mut repetition) => {
            *repetition.sub = shrink(*repetition.sub, alphabet);
            Hir::repetition(repetition)
        }
        HirKind::Capture(group) => shrink(*group.sub, alphabet),
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

/// Each evaluation pays for its patterns, so that its cost does not depend on those before it.
pub fn end_evaluation() {
    COMPILED.with_borrow_mut(|[paid, spare]| {
        if !paid.is_empty() {
            *spare = std::mem::take(paid);
        }
    });
}

pub fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [text, source] =
        [0, 1].map(|n| args[n].downcast_ref::<CelString>().map_or("", |s| s.inner()));
    spend(text.len() as u64 * (1 + source.len() as u64 / 16) / 4)?;
    COMPILED.with_borrow_mut(|[paid, spare]| {
        let find =
            |patterns: &[Pattern]| patterns.iter().position(|known| *known.source == *source);
        let place = find(paid).unwrap_or(paid.len());
        if place == paid.len() {
            let is_class = |pair: &&[u8]| pair[0] == b'\\' && b"wWpP".contains(&pair[1]);
            let classes = source.as_bytes().windows(2).filter(is_class).count() as u64;
            spend(COMPILING_STEPS + CLASS_STEPS * classes)?;
            paid.push(match find(spare) {
                Some(place) => spare.swap_remove(place),
                None => Pattern::new(source).map_err(failure)?,
            });
        }
        Ok(CowVal::owned(CelBool::from(paid[place].is_match(text))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shrunken_pattern_matches_what_the_whole_one_does() {
        let parts = [
            r"\w",
            r"\W",
            r"\d",
            r"\pL",
            r"\p{Lu}",
            r"\p{Greek}",
            r"\b",
            r"\B",
            r"\s",
            ".",
            "é",
            "a",
            "(?i:ß)",
            "(?i:k)",
            "[^é]",
            "[α-ω]",
            r"[\w&&[^ö]]",
            "^",
            "$",
            "|",
            r"(?-u:\w)",
            "\u{d7ff}",
        ];
        let letters: Vec<_> =
            "aK_ 1éÉöβΩ٣中ßẞ\u{212a}\u{a0}\u{d7ff}\u{e000}😀\u{10ffff}".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut verdicts = [0, 0];
        for _ in 0..120 {
            let source: String =
                (0..random.usize(1..5)).filter_map(|_| random.choice(parts)).collect();
            let (whole, shrunken) =
                (regex::Regex::new(&source).unwrap(), Pattern::new(&source).unwrap());
            for _ in 0..200 {
                let text: String =
                    (0..random.usize(..5)).filter_map(|_| random.choice(&letters)).collect();
                assert_eq!(shrunken.is_match(&text), whole.is_match(&text), "{source} on {text}");
                verdicts[usize::from(whole.is_match(&text))] += 1;
            }
        }
        assert!(verdicts.iter().all(|&count| count > 2000), "{verdicts:?}");
    }
}
