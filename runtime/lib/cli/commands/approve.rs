//! `selvedge approve`.

use crate::{Answer, client::Client, protocol::Approval};
use anyhow::{Context, Result, ensure};

use crate::cli::ui::{asks::settle, flags::Waiting, prompt, text::count};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Waiting,
    /// Also allow the same again in this thread
    #[arg(long, conflicts_with = "always")]
    session: bool,
    /// Allow commands that start like this one, or this host, for good in this project
    #[arg(long)]
    always: bool,
    /// The answer to a question; once for each question
    #[arg(long, conflicts_with_all = ["session", "always"])]
    answer: Vec<String>,
}

fn consent(approval: &Approval, session: bool, always: bool, answers: &[String]) -> Result<Answer> {
    ensure!(
        answers.len() == approval.questions.len(),
        "it asks {}; give --answer once for each",
        count(approval.questions.len(), "question")
    );
    Ok(match (answers, session, always) {
        ([_, ..], ..) => prompt::replies(&approval.questions, answers),
        (_, true, _) => Answer::AcceptForSession,
        (_, _, true) => {
            approval
                .for_good()
                .context("this has no prefix that can be allowed for good; leave out --always")?
                .0
        }
        _ => Answer::Accept,
    })
}

pub async fn run(client: &mut Client, args: Args) -> Result<()> {
    settle(client, args.which, |approval| {
        consent(approval, args.session, args.always, &args.answer)
    })
    .await
}
