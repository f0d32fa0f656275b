//! The account of a job, from its receipts.

use std::path::PathBuf;

use selvedge_core::{
    Result,
    owner::{Fact, State},
    types::*,
};

use super::Thread;
use crate::{
    clock, confinement::checkout::Checkout, observer::Paging, sync::blocking,
    workspace::ChangedFile,
};

const MAX_SAMPLE: usize = 20;

/// What a thread and its sub-agents have done. Only `answer` is the model's word.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Report {
    /// How it has ended, and what has become of its work.
    pub status: JobStatus,
    /// Its goal.
    pub goal: Option<Goal>,
    /// What its verdict rests on.
    pub checks: Checks,
    /// Every file that it has changed.
    pub files: Vec<ChangedFile>,
    /// What `files` does not cover, in words.
    pub skipped: Vec<String>,
    /// Whether its work is merged. `None` if it has no checkout.
    pub is_merged: Option<bool>,
    /// Where the files of its checkout are, while it has one.
    pub checkout: Option<PathBuf>,
    /// What it and its sub-agents have used.
    pub usage: Usage,
    /// The time of its own turns, in milliseconds.
    pub turns_ms: u64,
    /// How many sub-agents it has had.
    pub agents: usize,
    /// How many tools their models have called.
    pub calls: usize,
    /// Calls that a rule, a person or the sandbox refused, in whole or in part.
    pub refused: Sample,
    /// Calls that may or may not have taken effect.
    pub unknown: Sample,
    /// How often its work was taken up again after a crash or a stop.
    pub restarts: u32,
    /// What the model said last. `None` if the job was cut short, so that nothing passes for an answer.
    pub answer: Option<String>,
}

/// The runs of a job's checks that its verdict rests on.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Checks {
    /// Before the work: the first check that failed, or else the last.
    pub before: Option<CheckRun>,
    /// The last that ran on the work.
    pub last: Option<CheckRun>,
    /// How many have run on the work.
    pub runs: usize,
    /// The tests, scripts and config of the check that the work changes.
    pub changed_files: Vec<String>,
    /// The last that ran on the work without those changes.
    pub original: Option<CheckRun>,
    /// The last hidden check.
    pub hidden: Option<CheckRun>,
    /// The dependency folders that the job has changed. A pass may rest on them, and no merge brings them.
    pub changed_dependencies: Vec<String>,
}

/// One run of a check.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CheckRun {
    /// How it ended.
    pub receipt: Receipt,
    /// What it wrote, without the middle if that is long.
    pub output: String,
    /// Names all of that for [`Thread::output`], if it is long.
    pub full_output: Option<OutputId>,
}

/// Some calls of a kind.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Sample {
    /// How many there are.
    pub count: usize,
    /// The first twenty.
    pub first: Vec<Receipt>,
}

impl Sample {
    fn add(&mut self, receipt: &Receipt) {
        self.count += 1;
        if self.count <= MAX_SAMPLE {
            self.first.push(receipt.clone());
        }
    }
}

impl Report {
    fn count(&mut self, receipt: &Receipt) {
        let effect = &receipt.effect;
        let was_kept_from_a_host = effect.hosts.iter().any(|host| host.refused.is_some());
        match effect.outcome {
            Outcome::Unknown => self.unknown.add(receipt),
            Outcome::Refused | Outcome::Declined | Outcome::SandboxFailed => {
                self.refused.add(receipt)
            }
            _ if was_kept_from_a_host => self.refused.add(receipt),
            _ => {}
        }
        self.calls += usize::from(receipt.origin == CallOrigin::Model);
    }
}

impl Thread {
    /// The account of its job, as of now. It fails only if the store does.
    pub async fn report(&self) -> Result<Report> {
        let status = self.status().await?;
        let state = self.state_at(u64::MAX).await?;
        let info = self.info()?;
        let agents = self.descendants()?;
        // The rest is still worth reading when the folder is gone.
        let (files, skipped) = match self.whole_changes().await {
            Ok(shown) => (shown.files, shown.skipped),
            Err(error) => (Vec::new(), vec![error.to_string()]),
        };
        let is_cut_short = matches!(
            status.outcome,
            JobOutcome::Failed | JobOutcome::BudgetSpent | JobOutcome::Stopped
        );
        let checkout = Checkout::load(&self.runtime.services().home, CheckoutId::Own(self.id));
        let mut report = Report {
            status,
            goal: state.goal(),
            checks: self.checks_of(&state),
            files,
            skipped,
            is_merged: info.worktree_of.as_ref().map(|_| state.job().merged_into().is_some()),
            checkout: checkout.map(|checkout| checkout.files()),
            usage: info.usage,
            turns_ms: 0,
            agents: agents.len(),
            calls: 0,
            refused: Sample::default(),
            unknown: Sample::default(),
            restarts: agents.iter().map(|agent| agent.restarts).fold(info.restarts, u32::max),
            answer: Some(state.last_answer().to_owned())
                .filter(|text| !text.is_empty() && !is_cut_short),
        };
        for agent in agents.iter() {
            report.usage += agent.usage;
        }
        let thread = self.clone();
        blocking(move || {
            for id in [thread.id].into_iter().chain(agents.iter().map(|agent| agent.id)) {
                let member = thread.runtime.thread(id);
                let receipts = Paging::default().all(|paging| member.receipts(paging))?;
                for receipt in receipts.iter() {
                    report.count(receipt);
                }
            }
            for turn in Paging::default().all(|paging| thread.turns(paging))? {
                report.turns_ms +=
                    turn.ended_at.unwrap_or_else(clock::now).saturating_sub(turn.started_at);
            }
            Ok(report)
        })
        .await
    }

    fn checks_of(&self, state: &State) -> Checks {
        let evidence = state.job().evidence();
        let run_at = |position: Option<u64>| match self.store().fact(self.id, position?).ok()? {
            Fact::ItemEnded(Item {
                body: Body::Command { output, full_output, .. },
                receipt,
                ..
            }) => Some(CheckRun { receipt: *receipt?, output, full_output }),
            _ => None,
        };
        let work = state.job().work().filter(|_| evidence.passed_on.is_some());
        Checks {
            before: run_at(evidence.before),
            last: run_at(evidence.last),
            runs: evidence.runs,
            changed_files: evidence.check_changes.clone(),
            original: run_at(evidence.original),
            hidden: run_at(evidence.hidden),
            changed_dependencies: work
                .map(|work| work.changed_dependencies.clone())
                .unwrap_or_default(),
        }
    }
}
