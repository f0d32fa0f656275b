//! The instructions of a subfolder, for when the agent first works there.

use std::path::PathBuf;

use selvedge_core::{
    owner::{CallResult, Intent},
    tools::{Action, ExecutorAction},
};

use crate::{confinement::Confinement, project, services::operation::RunningOperation};

const MAX_WORDS: usize = 64;
const MAX_AT_ONCE: usize = 8;

/// What the call changed or looked at. Of a command only its words tell.
fn places(confinement: &Confinement, intent: &Intent) -> Vec<PathBuf> {
    match &*intent.action {
        Action::Executor(ExecutorAction::ExecCommand(exec)) => {
            let words = exec.command.split(|character: char| {
                character.is_whitespace() || "'\";&|<>()=".contains(character)
            });
            let named = words
                .filter(|word| !word.is_empty())
                .take(MAX_WORDS)
                .map(|word| exec.cwd.join(word));
            let found =
                named.filter(|path| confinement.real(path).exists()).chain([exec.cwd.clone()]);
            found.map(|path| selvedge_sandbox::resolve(&path)).collect()
        }
        Action::Executor(ExecutorAction::ApplyPatch(_) | ExecutorAction::EditFile(_)) => {
            intent.changes().iter().map(|change| change.path.clone()).collect()
        }
        _ => Vec::new(),
    }
}

pub(crate) async fn add_instruction_files(
    running: &RunningOperation,
    intent: &Intent,
    result: &mut CallResult,
) {
    let confinement = running.confinement();
    let words =
        project::beneath(&confinement, &places(&confinement, intent), &intent.instruction_files)
            .await;
    result.warnings.extend(words.warnings());
    result.instruction_files.extend(words.instructions.into_iter().take(MAX_AT_ONCE));
}
