//! The message that a command sends: from its arguments, from stdin, or from both.

use std::{
    io::{self, IsTerminal, Read},
    os::unix::fs::FileTypeExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::terminal::note;
use crate::{
    client::fresh_key,
    protocol::{Input, MAX_FRAME_BYTES, params::Request},
};

#[derive(Args)]
pub struct Message {
    /// What to say; - or nothing reads stdin
    pub prompt: Vec<String>,
    /// Attach a picture
    #[arg(short, long, value_name = "FILE")]
    pub image: Vec<PathBuf>,
    /// With the same key again, nothing new starts, and the first result is given
    #[arg(long, value_name = "KEY")]
    pub idempotency_key: Option<String>,
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_FRAME_BYTES as u64)
        .read_to_end(&mut bytes)
        .context("stdin cannot be read")?;
    ensure!(
        bytes.len() < MAX_FRAME_BYTES,
        "the prompt is too long; put it in a file, and name the file"
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "the prompt on stdin is not UTF-8; convert it with iconv");
    Ok(text.replace("\r\n", "\n"))
}

impl Message {
    /// Always with a key, so that the request can be sent again after a lost connection.
    pub fn request(&self) -> Result<Request> {
        let words: Vec<_> = self.prompt.iter().filter(|word| *word != "-").cloned().collect();
        let piped =
            words.len() < self.prompt.len() || words.is_empty() && !io::stdin().is_terminal();
        let text =
            format!("{}\n\n{}", words.join(" "), if piped { read_stdin()? } else { String::new() });
        let is_fed = std::fs::metadata("/dev/stdin")
            .is_ok_and(|stdin| stdin.is_file() || stdin.file_type().is_fifo());
        if is_fed && !piped {
            note("stdin is not read; to send it too, add - to the prompt");
        }
        ensure!(!text.trim().is_empty(), "the prompt is empty; give it as an argument or on stdin");
        ensure!(
            self.idempotency_key.as_deref() != Some(""),
            "the idempotency key is empty; is a variable unset?"
        );
        let mut input = vec![Input::Text { text: text.trim().into() }];
        for image in &self.image {
            let path = std::path::absolute(image)?;
            ensure!(path.to_str().is_some(), "a picture's path is not UTF-8; rename it");
            input.push(Input::LocalImage { path });
        }
        Ok(Request::new(input, self.idempotency_key.clone().unwrap_or_else(fresh_key)))
    }
}
