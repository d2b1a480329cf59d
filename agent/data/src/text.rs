//! Users' text on its way in from a file, or out into a spreadsheet, a terminal or an error message.

use std::borrow::Cow;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Text in UTF-8 and without its byte-order mark. Windows tools write UTF-16, and say so by that mark.
pub fn as_utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// Whether a spreadsheet would run `text` as a formula, looking past the apostrophes that guard against that.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. The trace reader takes it off again.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// Undoes [`spreadsheet_safe`].
pub fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

/// Spells out control characters, so that a name cannot break a line or drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// The end of a message about an unknown `word`: the [`nearest`] as a question, if there is one.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known).map(|name| format!("; did you mean {name:?}?")).unwrap_or_default()
}

/// The first few names and the number of the rest; none if there is no name.
pub fn some_of<'a>(mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let shown = names.by_ref().take(5).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => (!shown.is_empty()).then_some(shown),
        rest => Some(format!("{shown} and {rest} more")),
    }
}
