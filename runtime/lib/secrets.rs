//! Keeping keys out of what is logged and shown.

const MIN_SECRET_BYTES: usize = 8;

pub(crate) fn redact<'a>(text: String, secrets: impl Iterator<Item = &'a str>) -> String {
    // In a header the secret follows the name of its scheme.
    let words =
        secrets.flat_map(str::split_whitespace).filter(|word| word.len() >= MIN_SECRET_BYTES);
    words.fold(text, |text, word| text.replace(word, "[key]"))
}
