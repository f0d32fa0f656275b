use selvedge_core::{
    owner::CallResult,
    text::start_of,
    tools::{DEFAULT_OUTPUT_BYTES, ReadOutput},
    types::Outcome,
};

use crate::services::operation::RunningOperation;

pub(super) fn run(running: &RunningOperation, wanted: &ReadOutput) -> CallResult {
    let text = match running.services.store.kept_output(running.thread, &wanted.id) {
        Ok(text) => text,
        Err(error) => return CallResult::saying(Outcome::Failed, error.to_string()),
    };
    let from = text.floor_char_boundary(wanted.offset);
    let page = start_of(&text[from..], DEFAULT_OUTPUT_BYTES);
    let words = format!("Bytes {from} to {} of {}:\n{page}", from + page.len(), text.len());
    CallResult::saying(Outcome::Succeeded, words)
}
