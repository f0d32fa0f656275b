//! `@file` in a message gives the model that file.

use std::path::Path;

use crate::protocol::Input;
use anyhow::{Context, Result};

const MAX_FILES: usize = 20;
/// A larger file is only named, and the model reads the parts that it needs.
const MAX_FILE_BYTES: u64 = 40 << 10;
const PICTURES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// A word that names no file, such as `@someone`, stays a word.
pub fn files_in(message: &str, folder: &Path) -> Result<Vec<Input>> {
    let mut names: Vec<&str> = Vec::new();
    for word in message.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
        let spellings = [word, word.trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])];
        let found = spellings.into_iter().find(|name| folder.join(name).is_file());
        names.extend(found.filter(|name| !names.contains(name)));
    }
    names.into_iter().take(MAX_FILES).map(|name| attach(name, &folder.join(name))).collect()
}

fn attach(name: &str, path: &Path) -> Result<Input> {
    let ending = path.extension().unwrap_or_default();
    if PICTURES.iter().any(|picture| ending.eq_ignore_ascii_case(picture)) {
        return Ok(Input::LocalImage { path: path.into() });
    }
    let read = || -> std::io::Result<_> {
        let is_small = path.metadata()?.len() <= MAX_FILE_BYTES;
        is_small.then(|| std::fs::read(path)).transpose()
    };
    let text = match read().with_context(|| format!("{name} cannot be read"))? {
        Some(bytes) if !bytes.contains(&0) => {
            format!("The content of {name}:\n{}", encoding_rs::UTF_8.decode(&bytes).0)
        }
        _ => format!("{name} is large or binary, and is not attached."),
    };
    Ok(Input::Text { text })
}
