use selvedge_core::{
    owner::CallResult,
    tools::ReadSkill,
    types::{Guide, Outcome},
};

use crate::{operation::RunningOperation, project};

pub(super) async fn run(running: &RunningOperation, skill: &ReadSkill) -> CallResult {
    let mut words = project::skill_body(&running.confinement(), skill.path.clone()).await;
    let outcome = if words.instructions.is_empty() { Outcome::Failed } else { Outcome::Succeeded };
    let mut guide = words.instructions.pop().unwrap_or_else(|| Guide {
        path: skill.path.clone(),
        text: format!("[The skill in {} cannot be read.]", skill.path.display()),
    });
    guide.path = skill.key();
    guide.text = project::with_arguments(&guide.text, &skill.arguments);
    let warnings = words.warnings();
    let result = CallResult::saying(outcome, warnings.join("\n"));
    CallResult { guides: vec![guide], warnings, ..result }
}
