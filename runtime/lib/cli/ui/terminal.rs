//! Progress goes to stderr, and answers to stdout.

use std::{
    fmt,
    io::{self, Write},
};

use anyhow::Result;
use serde_json::Value;

use super::text;

/// Unlike `print!`, this gives an error when the reader has gone.
pub fn print(text: impl fmt::Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    write!(stdout, "{text}")?;
    Ok(stdout.flush()?)
}

/// A line on stdout.
pub fn say(text: impl fmt::Display) -> Result<()> {
    print(format_args!("{text}\n"))
}

/// A line on stderr.
pub fn note(text: impl fmt::Display) {
    drop(writeln!(io::stderr(), "{text}"));
}

/// A line of JSON on stdout.
pub fn say_json(value: &impl serde::Serialize) -> Result<()> {
    say(text::safe_json(&serde_json::to_string(value)?))
}

/// A value as the protocol spells it, and safe to show.
pub fn shown(value: &impl serde::Serialize) -> String {
    match serde_json::json!(value) {
        Value::String(text) => text::safe(&text),
        other => text::safe(&other.to_string()),
    }
}
