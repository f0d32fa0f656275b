use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Arguments;
use crate::event::{Action, Plan, Question};

const MAX_QUESTIONS: usize = 8;

impl Arguments for Plan {
    const NAME: &str = "update_plan";
    const DESCRIPTION: &str =
        "Shows the user your plan for a task of several steps. Send all of it each time.";

    fn action(self, _: &Path) -> Result<Action, String> {
        Ok(Action::Plan(self))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct RequestUserInput {
    questions: Vec<Question>,
}

impl Arguments for RequestUserInput {
    const NAME: &str = "request_user_input";
    const DESCRIPTION: &str =
        "Asks the user, and waits. Only for what you cannot find out or decide yourself.";

    fn action(self, _: &Path) -> Result<Action, String> {
        match self.questions.len() {
            1..=MAX_QUESTIONS => Ok(Action::Question(self.questions)),
            _ => Err(format!("ask 1 to {MAX_QUESTIONS} questions")),
        }
    }
}
