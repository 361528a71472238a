//! How messages about input mention what the user wrote.

/// The most characters of users' text that a message repeats.
const SHOWN: usize = 60;

/// The text in quotes, escaped and cut short.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The text cut short, for what needs no escaping.
pub fn cut(text: &str) -> String {
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `; did you mean "…"?` if one of `known` is close to `given`.
pub fn suggestion(given: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    nearest(given, known).map(|name| format!("; did you mean {}?", quote(&name)))
}

/// The [`suggestion`], or else `; use one of …` with all of `known`.
pub fn suggestion_or_list(given: &str, known: &[&str]) -> String {
    suggestion(given, known).unwrap_or_else(|| format!("; use one of {}", known.join(", ")))
}

/// The name in `known` that `given` is most likely a misspelling of. Case, `_` and `-` do not count.
pub fn nearest(given: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    // Edit distance is quadratic, so both the names and their number are bounded.
    const CANDIDATES: usize = 1000;
    let fold = |name: &str| -> String {
        let letters = name.chars().take(SHOWN).filter(|c| !matches!(c, '_' | '-'));
        letters.flat_map(char::to_lowercase).collect()
    };
    let folded = fold(given);
    let (distance, nearest) = known
        .into_iter()
        .take(CANDIDATES)
        .filter(|name| name.as_ref() != given)
        .map(|name| (strsim::osa_distance(&folded, &fold(name.as_ref())), name.as_ref().to_owned()))
        .min()?;
    (distance <= (folded.len() / 3).clamp(1, 3)).then_some(nearest)
}

/// A library's message, which may hold users' text: on one line, inert, and of a sane length.
pub fn sentence(message: &str) -> String {
    printable(&message.chars().take(200).collect::<String>())
}

/// The text with whatever could steer a terminal escaped.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => safe.push(character),
            _ => safe.extend(character.escape_debug()),
        }
    }
    safe
}

/// Whether the character is visible, and means nothing to a shell.
pub fn is_plain(character: char) -> bool {
    (character.is_alphanumeric() && character.escape_debug().len() == 1)
        || "-_./:,=@+%".contains(character)
}

/// The text as one word that a shell reads back, and that cannot steer a terminal.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.to_owned();
    }
    if printable(text) == text {
        return format!("'{}'", text.replace('\'', r"'\''"));
    }
    format!("$'{}'", text.as_bytes().escape_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_short_and_cannot_steer_a_terminal() {
        assert_eq!(quote("a\n\u{1b}[2J"), r#""a\n\u{1b}[2J""#);
        assert_eq!(quote(&"ü".repeat(500)), format!("\"{}\"…", "ü".repeat(SHOWN)));
    }

    #[test]
    fn a_shell_reads_a_word_back_as_its_text() {
        for text in ["case-4/Köln", "a b", "it's $HOME; *", "\\", "a\n'\"\u{1b}[2J\u{200b}1", ""] {
            let script = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!((output.stdout, printable(&script)), (text.into(), script));
        }
        assert_eq!(shell_word("case-4/Köln"), "case-4/Köln");
    }

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["deadline", "lookback"];
        assert_eq!(suggestion("dealdine", known).unwrap(), r#"; did you mean "deadline"?"#);
        assert_eq!(suggestion("Look_Back", known).unwrap(), r#"; did you mean "lookback"?"#);
        assert_eq!(suggestion("priority", known), None);
    }
}
