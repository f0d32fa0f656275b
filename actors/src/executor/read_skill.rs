use selvedge_core::{
    owner::CallResult,
    tools::ReadSkill,
    types::{InstructionFile, Outcome},
};

use crate::{project, services::operation::RunningOperation};

pub(super) async fn run(running: &RunningOperation, skill: &ReadSkill) -> CallResult {
    let mut words = project::skill_body(&running.confinement(), skill.path.clone()).await;
    let outcome = if words.instructions.is_empty() { Outcome::Failed } else { Outcome::Succeeded };
    let mut instruction_file = words.instructions.pop().unwrap_or_else(|| InstructionFile {
        path: skill.path.clone(),
        text: format!("[The skill in {} cannot be read.]", skill.path.display()),
    });
    instruction_file.path = skill.key();
    instruction_file.text = project::with_arguments(&instruction_file.text, &skill.arguments);
    let warnings = words.warnings();
    let result = CallResult::saying(outcome, warnings.join("\n"));
    CallResult { instruction_files: vec![instruction_file], warnings, ..result }
}
