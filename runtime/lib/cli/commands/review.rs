//! `selvedge review`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    SandboxMode,
    cli::{
        connect,
        ui::{
            flags::{Format, Spending},
            names,
            render::Styles,
            slash,
            terminal::note,
            text::short,
            usage,
            watch::{Watch, WatchOptions},
        },
    },
    client::{Client, Follower},
    home::Home,
    protocol::{Thread, editing::ReviewTarget, params::Overrides},
};

#[derive(clap::Args)]
pub struct Review {
    /// What to review, if not the uncommitted changes: a job's name or id, or instructions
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

/// The job that the arguments name, if they are one word. A shorter one could be in any id.
async fn job_named(client: &mut Client, words: &[String]) -> Option<Thread> {
    let [word] = words else { return None };
    let id = names::thread(client, word).await.ok()?;
    let thread = client.thread(id).await.ok()?;
    (word == "." || word.len() >= 4 || thread.name.as_ref() == Some(word)).then_some(thread)
}

pub async fn run(home: &Home, mut client: Client, review: Review) -> Result<ExitCode> {
    let job = job_named(&mut client, &review.instructions).await;
    let target = match (review.base, review.commit, &job) {
        (Some(branch), ..) => ReviewTarget::BaseBranch { branch },
        (_, Some(sha), _) => ReviewTarget::Commit { sha },
        (.., Some(job)) => ReviewTarget::Job { thread_id: job.id },
        _ if review.instructions.is_empty() => ReviewTarget::UncommittedChanges,
        _ => ReviewTarget::Custom { instructions: review.instructions.join(" ") },
    };
    let project_of_job = job.map(|job| job.worktree_of.unwrap_or(job.cwd));
    // A script has nobody to ask.
    let overrides = Overrides {
        cwd: review.cd.map(std::path::absolute).transpose()?.or(project_of_job),
        model: review.spending.model(),
        max_cost: review.spending.max_cost,
        sandbox: Some(SandboxMode::ReadOnly),
        approval_policy: Some(crate::ApprovalPolicy::Never),
        ..Overrides::default()
    };
    let began = usage::now_ms();
    let thread = connect::start_thread(home, &mut client, overrides.into()).await?;
    let (mut follower, _) = Follower::new(client, thread, Overrides::default()).await?;
    let turn = slash::review(&mut follower.client, thread, target).await?;
    note(Styles::stderr().on(format!("thread {}", short(thread))).dim());
    let options = WatchOptions { format: review.format, ..WatchOptions::default() };
    let status = Watch::new(&mut follower, options).follow(turn).await?;
    usage::sum_up(&mut follower.client, thread, began).await.map(|()| status)
}
