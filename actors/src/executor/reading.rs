//! Calls that only read.

use std::path::PathBuf;

use selvedge_sandbox::Files;
use selvedge_storage::Log;

use super::{Assignment, Product, confinement};
use crate::{
    Message, Result,
    catalog::DEFAULT_OUTPUT_BYTES,
    error::invalid,
    event::{Outcome, ThreadId},
    message::MAX_IMAGE_BYTES,
    owner::Finished,
    text::start_of,
};

/// The whole of a text that was cut.
pub(crate) fn kept_output(log: &Log, thread: ThreadId, id: &str) -> Result<String> {
    let prefix = u64::from_str_radix(id.trim(), 16).ok().map(u64::to_be_bytes);
    match prefix.map(|prefix| log.held_blob(thread.stream(), &prefix)).transpose()?.flatten() {
        Some(digest) => Ok(String::from_utf8_lossy(&log.blob(digest)?).into()),
        None => invalid(format!("this thread keeps no output with the id {id:?}")),
    }
}

pub(super) fn page_for_model(job: &Assignment, id: &str, offset: usize) -> Finished {
    let text = match kept_output(&job.world.log, job.thread, id) {
        Ok(text) => text,
        Err(error) => return Finished::saying(Outcome::Failed, error.to_string()),
    };
    let from = text.floor_char_boundary(offset);
    let page = start_of(&text[from..], DEFAULT_OUTPUT_BYTES);
    Finished::saying(
        Outcome::Succeeded,
        format!("Bytes {from} to {} of {}:\n{page}", from + page.len(), text.len()),
    )
}

pub(super) async fn view_image(job: &Assignment, path: PathBuf) -> Product {
    let settings = &job.owed.settings;
    let look = move |files: &Files| {
        let load = || {
            let read = files
                .read(&Files::resolve(&path), MAX_IMAGE_BYTES as u64)
                .map_err(|error| error.to_string())?;
            Message::default()
                .image(read.ok_or("there is no such file")?.0)
                .into_content()
                .map_err(|error| error.to_string())
        };
        let (mut finished, blobs) = match load() {
            Ok((result, blobs)) => {
                (Finished { result, ..Finished::saying(Outcome::Succeeded, "") }, blobs)
            }
            Err(cause) => (
                Finished::saying(
                    Outcome::Failed,
                    format!("Cannot show {}: {cause}.", path.display()),
                ),
                Vec::new(),
            ),
        };
        finished.effect.enforced = Some(files.enforced());
        Product(finished.into(), blobs)
    };
    let looked =
        Files::confined(confinement::policy(&job.world, settings, settings.sandbox), look).await;
    looked
        .unwrap_or_else(|error| Finished::saying(Outcome::SandboxFailed, error.to_string()).into())
}
