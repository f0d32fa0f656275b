//! `selvedge wait`.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;

use crate::{
    ThreadId,
    cli::ui::{
        exit, names,
        render::Styles,
        terminal::{note, say},
        text::{brief, safe_answer, short},
        time,
    },
    client::Client,
    protocol::{method, params::Folder},
};

/// With less, even a thread that has ended could not be looked at.
const MIN_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Wait {
    /// Names or pieces of ids; . is the latest thread of this folder
    #[arg(default_value = ".")]
    threads: Vec<String>,
    /// Wait for all the jobs of this project that are not yet merged or discarded
    #[arg(long, conflicts_with = "threads")]
    all: bool,
    /// Give up after this long, such as 90s or 2h, with the exit status 124
    #[arg(long, value_name = "TIME", value_parser = time::duration)]
    timeout: Option<Duration>,
}

/// Returns the job's exit status.
async fn wait_for(client: &mut Client, thread: ThreadId, has_label: bool) -> Result<u8> {
    let report = exit::come_to_rest(client, thread).await?;
    if has_label {
        let title = brief(report.thread.title(), 60);
        note(
            Styles::stderr()
                .on(format!("{}  {}  {title}", short(thread), report.status.standing))
                .bold(),
        );
    }
    if let Some(answer) = &report.answer {
        say(safe_answer(answer))?;
    }
    let (status, words) = exit::verdict(&report);
    words.into_iter().for_each(note);
    Ok(status)
}

pub async fn run(mut client: Client, wait: Wait) -> Result<ExitCode> {
    let threads = if wait.all {
        let jobs = client.call(method::JobList, &Folder::default()).await?.data;
        jobs.iter().map(|job| job.id).collect()
    } else {
        names::threads(&mut client, &wait.threads).await?
    };
    if threads.is_empty() {
        note("This project has no job to wait for.");
    }
    client.wait_without_limit();
    let has_labels = wait.all || threads.len() > 1;
    let began = tokio::time::Instant::now();
    let mut first_failure = 0;
    for thread in threads {
        let left = wait.timeout.unwrap_or(Duration::MAX).saturating_sub(began.elapsed());
        let waiting = wait_for(&mut client, thread, has_labels);
        let Ok(status) = tokio::time::timeout(left.max(MIN_TIMEOUT), waiting).await else {
            note(format_args!("The time is up, and {} goes on.", short(thread)));
            return Ok(exit::TIMED_OUT.into());
        };
        let status = status?;
        if first_failure == 0 {
            first_failure = status;
        }
    }
    Ok(first_failure.into())
}
