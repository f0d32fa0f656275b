//! Other people's text, made fit for a terminal.

use std::fmt::Write;

/// Whether `c` can move the cursor, reorder the line or hide between two letters.
fn is_deceptive(c: char) -> bool {
    let invisible = matches!(c,
        '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}');
    invisible || c.is_control() && c != '\n' && c != '\t'
}

fn escaped(text: &str, escape: impl Fn(&mut String, char)) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut out, c| {
        if is_deceptive(c) {
            escape(&mut out, c)
        } else {
            out.push(c)
        }
        out
    })
}

/// `text`, with such characters written out.
pub fn safe(text: &str) -> String {
    escaped(text, |out, c| out.extend(c.escape_default()))
}

/// The same JSON, with such characters as escapes.
pub fn safe_json(json: &str) -> String {
    escaped(json, |out, c| {
        for unit in c.encode_utf16(&mut [0; 2]).iter() {
            _ = write!(out, "\\u{unit:04x}");
        }
    })
}

/// An answer that is JSON stays JSON.
pub fn safe_answer(text: &str) -> String {
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if is_json { safe_json(text.replace('\r', "").trim()) } else { safe(text.trim_end()) }
}

/// One line of at most `width` columns.
pub fn brief(text: &str, width: usize) -> String {
    let words: Vec<_> = text.split_whitespace().take(width).collect();
    console::truncate_str(&safe(&words.join(" ")), width, "…").into()
}

/// Each line behind `gutter`, so that none can pass for ours.
pub fn behind(gutter: &str, text: &str) -> String {
    safe(text).lines().map(|line| format!("{gutter}{line}")).collect::<Vec<_>>().join("\n")
}

pub fn short(id: impl ToString) -> String {
    let id = id.to_string();
    id[id.len().saturating_sub(8)..].into()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn ago(unix_seconds: u64) -> String {
    match jiff::Timestamp::now().as_second().unsigned_abs().saturating_sub(unix_seconds) {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

pub fn until(unix_ms: u64) -> String {
    let left_ms = unix_ms.saturating_sub(jiff::Timestamp::now().as_millisecond().unsigned_abs());
    match left_ms.div_ceil(1000) {
        seconds @ ..120 => format!("{seconds} s to go"),
        seconds @ ..7200 => format!("{} min to go", seconds / 60),
        seconds => format!("{} h to go", seconds / 3600),
    }
}
