use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Millis;

/// What a thread works towards, turn after turn, until its checks pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Goal {
    /// In the user's words, which outlast every compaction.
    pub objective: String,
    /// Scripts that must all exit with 0. With none, the model says when it is done.
    pub checks: Vec<String>,
    /// Scripts that must exit with 0 too, on a scratch copy of the work, once `checks` have passed.
    /// No model is told of them or of their output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub verify: Vec<String>,
    /// Files and folders of the check, from the workspace, whose change is part of the task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub may_change: Vec<PathBuf>,
    /// The most tokens that the thread may use for it.
    pub token_budget: Option<u64>,
    /// Where it stands.
    pub status: GoalStatus,
    /// Why, if the runtime or the model put it there.
    pub reason: Option<String>,
    /// Whether it is blocked because its checks pass, and that proves nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unproven: bool,
    /// The tokens that have gone into it.
    pub tokens_used: u64,
    /// The milliseconds of work.
    pub ms_used: u64,
    /// When it was set.
    pub created_at: Millis,
    /// When it last changed.
    pub updated_at: Millis,
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum GoalStatus {
    /// The thread goes on by itself.
    #[default]
    Active,
    /// The user paused it, or a turn failed or was interrupted.
    #[serde(alias = "usageLimited")]
    Paused,
    /// It gets nowhere. A message takes it up again.
    Blocked,
    /// A budget is spent.
    BudgetLimited,
    /// Its checks have passed.
    Complete,
}

impl Goal {
    /// One that has no check yet.
    pub fn new(objective: impl Into<String>) -> Self {
        Self { objective: objective.into(), ..Self::default() }
    }

    /// Adds a check.
    #[must_use]
    pub fn until(mut self, check: impl Into<String>) -> Self {
        self.checks.push(check.into());
        self
    }

    /// Adds a check that no model sees. If it fails, the job is unproven.
    #[must_use]
    pub fn verify(mut self, check: impl Into<String>) -> Self {
        self.verify.push(check.into());
        self
    }

    /// Lets the job change the tests or the runner's config at `path`, and still be done.
    #[must_use]
    pub fn may_change(mut self, path: impl Into<PathBuf>) -> Self {
        self.may_change.push(path.into());
        self
    }

    /// Whether scripts say when it is reached, and not the model.
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty() || !self.verify.is_empty()
    }

    /// Whether a verdict on this goal is one on `other` too.
    pub(crate) fn is_judged_as(&self, other: &Self) -> bool {
        self.objective == other.objective
            && self.checks == other.checks
            && self.verify == other.verify
            && self.may_change == other.may_change
    }
}
