//! `selvedge approvals`.

use anyhow::Result;

use crate::{
    cli::ui::{
        flags::Format,
        render::Styles,
        terminal::{note, say, say_json},
    },
    client::Client,
    protocol::{method, params::Nothing},
};

pub async fn run(client: &mut Client, format: Format) -> Result<()> {
    let waiting = client.call(method::ApprovalList, &Nothing {}).await?.data;
    waiting.iter().try_for_each(|approval| {
        if format.json { say_json(approval) } else { say(Styles::stdout().approval(approval)) }
    })?;
    note(if waiting.is_empty() {
        "Nothing waits."
    } else if waiting.iter().any(|approval| !approval.questions.is_empty()) {
        "Answer with `selvedge approve ID`, for a question with `--answer TEXT`, or `selvedge deny ID`."
    } else {
        "Answer with `selvedge approve ID` or `selvedge deny ID`."
    });
    Ok(())
}
