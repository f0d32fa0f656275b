use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, Arguments, Need, Scope, Tool};

/// Says that the goal is reached, or cannot be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UpdateGoal {
    /// What is in the way. `None` says that it is reached.
    pub blocked_by: Option<String>,
    /// Whether that is a test which is wrong.
    #[serde(default)]
    pub is_test_wrong: bool,
}

impl Tool for UpdateGoal {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    status: Status,
    /// What you need from the user, if you are blocked; or why the test is wrong.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Complete,
    Blocked,
    TestIsWrong,
}

impl Arguments for Args {
    const NAME: &str = "update_goal";
    const DESCRIPTION: &str =
        "Only if you were told of a goal: says that it is reached, or that you cannot go on.";
    const NEEDS: Need = Need::User;

    fn action(self, _: &Path) -> Result<Action, String> {
        let reason = self.reason.unwrap_or_else(|| "it cannot go on".into());
        let blocked_by = (self.status != Status::Complete).then_some(reason);
        Ok(UpdateGoal { blocked_by, is_test_wrong: self.status == Status::TestIsWrong }.into())
    }
}
