//! `selvedge run`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::Args;

use crate::{
    ThreadId,
    cli::{
        connect,
        ui::{
            conversation::{choose, see_through, submit},
            exit::{INTERRUPTED, TIMED_OUT},
            flags::{Choice, Format},
            message::Message,
            render::Styles,
            terminal::{note, say, say_json},
            text::short,
            usage,
            watch::WatchOptions,
        },
    },
    client::{Client, Follower},
    home::Home,
    protocol::{
        RpcError, method,
        params::{Overrides, Request, ThreadStart},
    },
};

pub const EXAMPLES: &str = "Examples:
  selvedge run --model ollama/qwen3 \"what does this project do?\"
  git diff | selvedge run --sandbox read-only \"review this\" -
  selvedge run -d --worktree --until \"cargo test\" --max-cost 5 \"make the tests pass\"
  selvedge run --continue \"now add a test\"
  selvedge run --idempotency-key \"report-$(date +%F)\" \"write today's report\"

Exit status: 0 completed, 3 failed, 4 budget spent, 5 blocked, 6 unproven, 124 timed out, 130 interrupted; 1 and 2 if it could not be run.";

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub message: Message,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub job: crate::cli::ui::job_flags::JobFlags,
    /// Go on watching until nothing more will wake the thread or its tree
    #[arg(long, conflicts_with = "detach")]
    pub wait: bool,
    /// Print the thread's id and leave it working
    #[arg(short, long)]
    pub detach: bool,
    /// Do the whole job in this process, and leave none behind; with the same --idempotency-key it goes on where it was
    #[arg(long, conflicts_with = "detach")]
    pub no_daemon: bool,
    /// Stop the work after this long, such as 90s or 2h, with the exit status 124
    #[arg(long, value_name = "TIME", value_parser = crate::cli::ui::time::duration, conflicts_with = "detach")]
    pub timeout: Option<std::time::Duration>,
    #[command(flatten)]
    pub format: Format,
}

/// This process serves the home meanwhile, so other commands can watch and answer.
pub async fn run_without_daemon(
    home: &Home,
    config: serde_json::Map<String, serde_json::Value>,
    job: Run,
) -> Result<ExitCode> {
    ensure!(
        home.dial().await.is_err(),
        "a daemon serves this home; leave out --no-daemon, or run `selvedge daemon stop`"
    );
    ensure!(!home.host_mark().exists(), "this home belongs to another program; set SELVEDGE_HOME");
    let mut status = ExitCode::from(INTERRUPTED);
    let work = async |_: &crate::app_server::AppServer| {
        status = run(home, connect::client_of_running(home, config), job).await?;
        Ok(())
    };
    crate::cli::daemon::serve_during(home, &[], None, work).await?;
    Ok(status)
}

pub async fn run(home: &Home, mut client: Client, run: Run) -> Result<ExitCode> {
    ensure!(
        !run.choice.latest || run.message.idempotency_key.is_none(),
        "the latest thread can change between two runs; with --idempotency-key, use --thread"
    );
    let request = run.job.add_to(run.message.request()?)?;
    let began = usage::now_ms();
    let is_new =
        run.choice.thread.is_none() && !run.choice.latest && run.message.idempotency_key.is_none();
    let new = ThreadStart {
        idempotency_key: run.message.idempotency_key,
        worktree: Some(run.job.worktree),
        from: run.job.from.clone(),
        on: run.job.on.clone(),
        once: Some(run.job.once),
        ..ThreadStart::default()
    };
    let (thread, overrides) = choose(home, &mut client, run.choice, new).await?;
    let (mut follower, described) = Follower::new(client, thread, Overrides::default()).await?;
    let options = WatchOptions {
        format: run.format,
        declines_unanswerable: run.no_daemon,
        whole_job: run.wait
            || run.no_daemon
            || run.job.is_asked_for()
            || described.worktree_of.is_some(),
        has_schema: run.job.output_schema.is_some(),
    };
    let options = options.for_goal_of(&mut follower).await?;
    let submitted = submit(&mut follower.client, thread, Request { overrides, ..request }).await;
    // A job that was refused leaves no empty thread behind.
    if is_new && submitted.as_ref().is_err_and(|error| error.is::<RpcError>()) {
        drop(follower.client.call(method::ThreadDelete, &thread.into()).await);
    }
    let turn = submitted?;
    if run.detach {
        note(format_args!(
            "Working in the background; watch with `selvedge attach {}`",
            short(thread)
        ));
        return if run.format.json {
            say_json(&serde_json::json!({ "threadId": thread, "turnId": turn.id }))
        } else {
            say(thread)
        }
        .map(|()| ExitCode::SUCCESS);
    }
    note(Styles::stderr().on(format!("thread {}", short(thread))).dim());
    let following = see_through(&mut follower, &turn, began, options);
    let status = match tokio::time::timeout(run.timeout.unwrap_or(Duration::MAX), following).await {
        Ok(status) => status?,
        Err(_) => stop_for_time(&mut follower.client, thread).await?,
    };
    if run.no_daemon {
        end_terminals(&mut follower.client, thread).await?;
    }
    // After Ctrl-C the daemon may not be answering.
    if run.format.json && status != INTERRUPTED.into() {
        say_json(&follower.client.call(method::ThreadReport, &thread.into()).await?)?;
    }
    Ok(status)
}

async fn stop_for_time(client: &mut Client, thread: ThreadId) -> Result<ExitCode> {
    client.call(method::ThreadStop, &thread.into()).await?;
    client.wait_for_job(thread, |_| ()).await?;
    note(format_args!("The time is up, and {} has been stopped.", short(thread)));
    Ok(TIMED_OUT.into())
}

/// They would outlive this process.
async fn end_terminals(client: &mut Client, root: ThreadId) -> Result<()> {
    let agents = client.descendants(root).await?;
    for thread in agents.iter().map(|agent| agent.id).chain([root]) {
        client.call(method::TerminalsClean, &thread.into()).await?;
        while !client.call(method::TerminalsList, &thread.into()).await?.data.is_empty() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    Ok(())
}
