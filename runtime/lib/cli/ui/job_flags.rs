//! The flags that make a run a job.

use std::path::PathBuf;

use crate::protocol::params::Request;
use anyhow::{Context, Result, ensure};
use clap::Args;

#[derive(Args, Default)]
pub struct JobFlags {
    /// Go on until this command exits with 0; may be repeated
    #[arg(long, value_name = "COMMAND")]
    until: Vec<String>,
    /// The same, with the project's usual check
    #[arg(long)]
    check: bool,
    /// Once the other checks pass, run this on a scratch copy; no model sees it or its output
    #[arg(long, value_name = "COMMAND")]
    verify: Vec<String>,
    /// Changing the tests or their config at this path is part of the task; may be repeated
    #[arg(long, value_name = "PATH")]
    may_change: Vec<PathBuf>,
    /// Work in a checkout of its own, which `selvedge merge` brings back
    #[arg(long, conflicts_with_all = ["latest", "thread"])]
    pub worktree: bool,
    /// The same, from this commit, branch or tag, and without your uncommitted changes
    #[arg(long, value_name = "REF", conflicts_with_all = ["latest", "thread"])]
    pub from: Option<String>,
    /// Have a worker of the fleet with this label do it; the changes come back as a worktree's
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["latest", "thread"])]
    pub on: Option<String>,
    /// With --on: if its worker is lost, end as unknown and do not try again
    #[arg(long, requires = "on")]
    pub once: bool,
    /// Accept only an answer that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub output_schema: Option<PathBuf>,
}

impl JobFlags {
    /// Whether these flags ask for more than one turn's work.
    pub fn is_asked_for(&self) -> bool {
        let has_goal = self.check || !self.until.is_empty() || !self.verify.is_empty();
        has_goal || self.worktree || self.from.is_some() || self.on.is_some()
    }

    pub fn add_to(&self, request: Request) -> Result<Request> {
        for (flag, commands) in [("--until", &self.until), ("--verify", &self.verify)] {
            let is_empty = commands.iter().any(|command| command.trim().is_empty());
            ensure!(!is_empty, "{flag} is empty; is a variable unset?");
        }
        let schema = self.output_schema.as_ref().map(|path| {
            let read = || -> Result<_> {
                Ok(serde_json::from_str(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?)
            };
            read().with_context(|| format!("{} cannot be read as a JSON Schema", path.display()))
        });
        Ok(Request {
            until: Some(self.until.clone()),
            usual_check: Some(self.check),
            verify: Some(self.verify.clone()),
            may_change: Some(self.may_change.clone()),
            output_schema: schema.transpose()?,
            ..request
        })
    }
}
