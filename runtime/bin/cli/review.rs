//! `review`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use selvedge::{
    SandboxMode,
    client::{Client, Follower},
    protocol::{editing::ReviewTarget, params::Overrides},
};

use super::{
    args::{Format, Spending},
    note,
    render::Ink,
    text::short,
    usage,
    watch::{Manner, Watch},
};
use crate::{connect, home::Home, slash};

#[derive(clap::Args)]
pub struct Review {
    /// What to review, if not the uncommitted changes
    #[arg(conflicts_with_all = ["base", "commit"])]
    instructions: Vec<String>,
    /// Review what this branch changes since it left BRANCH
    #[arg(long, value_name = "BRANCH", conflicts_with = "commit")]
    base: Option<String>,
    /// Review one commit
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Work in this folder
    #[arg(short = 'C', long, value_name = "FOLDER")]
    cd: Option<PathBuf>,
    #[command(flatten)]
    spending: Spending,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: &Home, mut client: Client, review: Review) -> Result<ExitCode> {
    let target = match (review.base, review.commit) {
        (Some(branch), _) => ReviewTarget::BaseBranch { branch },
        (_, Some(sha)) => ReviewTarget::Commit { sha },
        _ if review.instructions.is_empty() => ReviewTarget::UncommittedChanges,
        _ => ReviewTarget::Custom { instructions: review.instructions.join(" ") },
    };
    // A script has nobody to ask.
    let overrides = Overrides {
        cwd: review.cd.map(std::path::absolute).transpose()?,
        model: review.spending.model,
        max_cost: review.spending.max_cost,
        sandbox: Some(SandboxMode::ReadOnly),
        approval_policy: Some(selvedge::ApprovalPolicy::Never),
        ..Overrides::default()
    };
    let (began, thread) =
        (usage::now_ms(), connect::start_thread(home, &mut client, overrides.into()).await?);
    let (mut follower, _) = Follower::new(client, thread, Overrides::default()).await?;
    let turn = slash::review(&mut follower.client, thread, target).await?;
    note(Ink::stderr().on(format!("thread {}", short(thread))).dim());
    let manner = Manner { format: review.format, ..Manner::default() };
    let status = Watch::new(&mut follower, manner).follow(turn).await?;
    usage::sum_up(&mut follower.client, thread, began).await.map(|()| status)
}
