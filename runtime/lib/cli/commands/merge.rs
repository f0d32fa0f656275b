//! `selvedge merge`. The daemon does the work; this starts it, and shows how it goes.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    ThreadId,
    cli::ui::{
        names,
        render::Styles,
        terminal::{note, say},
        text::{brief, count, safe, short},
    },
    client::{Client, fresh_key},
    history::Activity,
    job::{MergeEnd, MergeOptions, MergeTarget},
    protocol::{
        method,
        params::{Folder, MergeStart},
    },
};

pub const EXAMPLES: &str = "Examples:
  selvedge merge 3fa9                       bring its work into your files
  selvedge merge --all --commit --resolve   one commit for each job of this project that is done
  selvedge merge 3fa9 --branch fix-login    a commit on a new branch; your files stay as they are

Exit status: 0 if all that were tried are merged, and 1 if any was passed over.
With --all, a job that is not done is named and not tried.";

#[derive(clap::Args)]
pub struct Merge {
    /// Names or pieces of ids; . is the latest thread of this folder
    #[arg(default_value = ".")]
    threads: Vec<String>,
    /// Merge all the jobs of this project that are done, oldest first
    #[arg(long, conflicts_with_all = ["threads", "branch", "message", "force"])]
    all: bool,
    /// Also make one commit of each job on the current branch
    #[arg(long, group = "target")]
    commit: bool,
    /// Make that commit on a new branch, and touch no file
    #[arg(long, value_name = "NAME", group = "target")]
    branch: Option<String>,
    /// Write git's conflict markers into your files, to resolve by hand; no check is run
    #[arg(long, group = "target", conflicts_with_all = ["resolve", "all"])]
    by_hand: bool,
    /// The commit's message; without one, the job's model writes it
    #[arg(short, long)]
    message: Option<String>,
    /// Give a conflict or a failed check back to the job's agent, and merge once it is fixed
    #[arg(long)]
    resolve: bool,
    /// Merge work that is not done, and run no check
    #[arg(long)]
    force: bool,
}

impl Merge {
    fn options(&self) -> MergeOptions {
        let mut options = MergeOptions::default();
        options.target = match &self.branch {
            Some(name) => MergeTarget::Branch(name.clone()),
            None if self.commit => MergeTarget::Commit,
            None if self.by_hand => MergeTarget::FilesWithMarkers,
            None => MergeTarget::Files,
        };
        options.message = self.message.clone();
        options.resolve = self.resolve;
        options.force = self.force;
        options
    }
}

/// Also names the jobs that are left out.
async fn jobs_that_are_done(client: &mut Client) -> Result<Vec<ThreadId>> {
    let mut done = Vec::new();
    for thread in client.call(method::JobList, &Folder::default()).await?.data {
        if thread.job.awaits_merge() {
            done.push(thread.id);
        } else {
            let title = brief(thread.title(), 60);
            note(format_args!("{}  left out, {}  {title}", short(thread.id), thread.job.standing));
        }
    }
    Ok(done)
}

fn tell_of_merged(
    id: &str,
    files: &[PathBuf],
    commit: Option<&str>,
    target: &MergeTarget,
) -> Result<()> {
    for path in files {
        say(safe(&path.to_string_lossy()))?;
    }
    match (commit, target) {
        (Some(commit), MergeTarget::Branch(name)) => {
            note(format_args!("Committed {id} as {commit:.12}, on the new branch {}.", safe(name)));
        }
        (Some(commit), _) => note(format_args!("Committed {id} as {commit:.12}.")),
        (None, _) if files.is_empty() => {
            note("Nothing to merge: it is merged already, or has changed nothing.")
        }
        (None, _) => {
            let files = count(files.len(), "file");
            note(format_args!("Merged into {files}; `selvedge undo {id}` takes it back."));
        }
    }
    Ok(())
}

fn tell_of_passed_over(id: &str, end: &MergeEnd, options: &MergeOptions) {
    let heading = Styles::stderr().on(format!("{id} is not merged.")).red().bold();
    note(format_args!("{heading} Nothing was changed: {}", safe(end.to_string().trim_end())));
    if end.can_be_resolved() && !options.resolve {
        note(format_args!(
            "With --resolve, as in `selvedge merge {id} --resolve`, its agent fixes that."
        ));
    }
    if matches!(end, MergeEnd::Conflict { .. }) {
        note(format_args!(
            "`selvedge merge {id} --by-hand` writes conflict markers into your files."
        ));
    }
}

pub async fn run(mut client: Client, merge: Merge) -> Result<ExitCode> {
    let threads = match merge.all {
        true => jobs_that_are_done(&mut client).await?,
        false => names::threads(&mut client, &merge.threads).await?,
    };
    if threads.is_empty() {
        note("No job of this project is ready to merge.");
    }
    let request = MergeStart {
        thread_ids: threads.clone(),
        idempotency_key: fresh_key(),
        options: merge.options(),
    };
    client.call(method::MergeStart, &request).await?;
    client.wait_without_limit();
    let mut passed_over = Vec::new();
    for (number, thread) in (1..).zip(&threads) {
        let id = short(*thread);
        if threads.len() > 1 {
            let title = brief(client.thread(*thread).await?.title(), 60);
            note(Styles::stderr().on(format!("[{number}/{}] {id}  {title}", threads.len())).bold());
        }
        let mut last_shown = String::new();
        let show_progress = |activity: &Activity| {
            let words = format!("  {}: {}", activity.state, brief(&activity.detail, 100));
            if activity.is_under_way() && words != last_shown {
                note(Styles::stderr().on(&words).dim());
                last_shown = words;
            }
        };
        match client.wait_for_merge(*thread, &request.idempotency_key, show_progress).await? {
            MergeEnd::Merged { files, commit, notes } => {
                tell_of_merged(&id, &files, commit.as_deref(), &request.options.target)?;
                for words in notes.iter() {
                    note(safe(words));
                }
            }
            end => {
                tell_of_passed_over(&id, &end, &request.options);
                passed_over.push(id);
            }
        }
    }
    if passed_over.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    if threads.len() > 1 {
        note(format_args!("Passed over: {}", passed_over.join(", ")));
    }
    Ok(ExitCode::FAILURE)
}
