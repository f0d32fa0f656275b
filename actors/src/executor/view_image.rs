use std::path::Path;

use selvedge_core::{
    Result, invalid,
    owner::{CallResult, Intent},
    tools::ViewImage,
    types::{Content, Outcome},
};
use selvedge_sandbox::Files;

use crate::{
    host::{message::Message, picture::MAX_IMAGE_BYTES},
    services::operation::{OperationOutput, RunningOperation},
};

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    view: &ViewImage,
) -> OperationOutput {
    let path = view.path.clone();
    let look = move |files: &Files| {
        let (mut result, blobs) = match load(files, &path) {
            Ok((content, blobs)) => {
                (CallResult { content, ..CallResult::saying(Outcome::Succeeded, "") }, blobs)
            }
            Err(cause) => {
                let words = format!("Cannot show {}: {cause}.", path.display());
                (CallResult::saying(Outcome::Failed, words), Vec::new())
            }
        };
        result.effect.enforced = Some(files.enforced());
        OperationOutput { result: result.into(), blobs }
    };
    let looked = running.confinement().files(intent.sandbox, look).await;
    looked.unwrap_or_else(|error| CallResult::not_run(Outcome::SandboxFailed, error).into())
}

fn load(files: &Files, path: &Path) -> Result<(Vec<Content>, Vec<Vec<u8>>)> {
    match files.read(&files.resolve(path), MAX_IMAGE_BYTES as u64)? {
        Some((bytes, _)) => Message::default().image(bytes).into_content(),
        None => invalid("there is no such file"),
    }
}
