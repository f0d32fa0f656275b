//! Names with `*` in them.

/// Each `*` of `pattern` stands for any text.
pub(crate) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let after_part = |text: &'_ str, part: &str| Some(text.find(part)? + part.len());
    inside.is_some_and(|inside| {
        middle
            .split('*')
            .try_fold(0, |at, part| Some(at + after_part(&inside[at..], part)?))
            .is_some()
    })
}

pub(crate) fn name_matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}
