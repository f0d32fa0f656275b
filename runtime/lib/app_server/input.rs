//! From what a client says to a message.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::{
    Message,
    protocol::{Input, params::Said},
};
use base64::{Engine, prelude::BASE64_STANDARD};

/// More than a picture may have, so that the runtime refuses one that is too large.
const MAX_READ_BYTES: u64 = 21 << 20;

pub fn message(said: Said, cwd: &Path) -> Result<Message, String> {
    let empty = Message::default().idempotency_key(said.client_user_message_id.unwrap_or_default());
    said.input.into_iter().try_fold(empty, |message, input| match input {
        Input::Text { text } => Ok(message.text(text)),
        Input::Mention { name, path } => Ok(message.text(format!("[{name}]({path})"))),
        Input::Image { url } => Ok(message.image(picture_in(&url)?)),
        Input::LocalImage { path } => Ok(message.image(picture_at(&cwd.join(path))?)),
    })
}

pub fn picture_in(url: &str) -> Result<Vec<u8>, String> {
    let (_, data) = url
        .strip_prefix("data:")
        .and_then(|rest| rest.split_once(";base64,"))
        .ok_or("a picture's URL must be a base64 data: URL")?;
    BASE64_STANDARD.decode(data).map_err(|error| format!("a picture's base64 is broken: {error}"))
}

fn picture_at(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let file =
        if path.is_file() { File::open(path) } else { Err(io::Error::other("it is not a file")) };
    file.and_then(|file| file.take(MAX_READ_BYTES).read_to_end(&mut bytes))
        .map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
    Ok(bytes)
}
