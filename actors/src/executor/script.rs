//! The user's own scripts: a goal's check, the set-up of a checkout, and a command typed at a client.

use std::time::Duration;

use selvedge_core::{
    Result,
    check_output::condense,
    owner::{Intent, OperationResult},
    text::pointer,
    tools::{DEFAULT_OUTPUT_BYTES, Round, RunCheck, SetUp, UserCommand},
    types::{Content, OutputId},
};
use selvedge_sandbox::{Command, Policy};

use super::{
    exec_command::{conclude, text_of},
    program::{self, shell},
};
use crate::{
    confinement::Confinement,
    services::operation::{OperationOutput, RunningOperation},
};

const MAX_SETUP_OUTPUT_BYTES: usize = 2000;

fn describe(
    confinement: &Confinement,
    running: &RunningOperation,
    intent: &Intent,
    script: &str,
) -> Command {
    let argv = [shell(), "-c", "--", script].map(String::from).into();
    let mut command = program::command_within(confinement, running, intent, argv);
    let timeout = Duration::from_secs(confinement.settings.check_timeout_seconds);
    command.limits.deadline = command.limits.deadline.min(timeout);
    command
}

fn name_source(command: &mut Command, confinement: &Confinement, source: &std::path::Path) {
    let readable = match &confinement.checkout {
        Some(checkout) => {
            checkout.source().join(source.strip_prefix(&checkout.project).unwrap_or(source))
        }
        None => source.into(),
    };
    let readable: std::path::PathBuf = readable.components().collect();
    command.env.insert("SELVEDGE_SOURCE".into(), readable.to_string_lossy().into());
}

/// The user's `setup` may make a protected path that the checkout lacks.
fn for_setup(confinement: &Confinement) -> Confinement {
    let exists =
        |path: &std::path::PathBuf| confinement.real(&confinement.settings.cwd.join(path)).exists();
    confinement.with(|settings| settings.protected.retain(exists))
}

fn describe_check(running: &RunningOperation, intent: &Intent, check: &RunCheck) -> Command {
    let mut confinement = running.confinement();
    if check.is_hidden {
        // They may be in the user's home folder, which is closed unless a path is named.
        confinement = confinement.with(|settings| {
            let hidden = std::mem::take(&mut settings.hidden);
            let paths =
                hidden.iter().map(|path| selvedge_sandbox::resolve(&settings.cwd.join(path)));
            let outside: Vec<_> = paths.filter(|path| !path.starts_with(&settings.cwd)).collect();
            settings.readable_roots.extend(outside);
        });
    }
    if confinement.settings.project.setup.as_ref() == Some(&check.command) {
        confinement = for_setup(&confinement);
    }
    let mut command = describe(&confinement, running, intent, &check.command);
    if check.round == Round::Merged {
        name_source(&mut command, &confinement, &check.cwd);
    }
    // Even with no sandbox, a check must not pass on the user's files in place of the job's.
    if let Some(checkout) = confinement.checkout.as_ref().filter(|checkout| !checkout.has_view) {
        let hidden = checkout.originals.clone();
        command.policy.get_or_insert(Policy {
            scratch: vec!["/".into()],
            hidden,
            network: true,
            ..Policy::default()
        });
    }
    command
}

pub(super) async fn check(
    running: &RunningOperation,
    intent: &Intent,
    check: &RunCheck,
) -> Result<OperationOutput> {
    let ended = program::run(running, intent, || describe_check(running, intent, check)).await?;
    let whole = text_of(&ended.output);
    let mut output = conclude(running, ended, DEFAULT_OUTPUT_BYTES);
    if let OperationResult::Finished(result) = &mut output.result
        && !result.has_succeeded()
        && let Some(short) = condense(&whole)
    {
        let status = result.effect.status_line();
        result.content = vec![Content::Text(format!(
            "{status}\nOutput:\n{short}{}",
            pointer(OutputId::of(&whole))
        ))];
        output.blobs.push(whole.into_bytes());
    }
    Ok(output)
}

pub(super) async fn set_up(
    running: &RunningOperation,
    intent: &Intent,
    setup: &SetUp,
) -> Result<OperationOutput> {
    let with_source = || {
        let confinement = for_setup(&running.confinement());
        let mut command = describe(&confinement, running, intent, &setup.command);
        name_source(&mut command, &confinement, &setup.source);
        // With no view the project is hidden, and this alone may read it.
        if let (Some(policy), Some(checkout)) = (&mut command.policy, &confinement.checkout) {
            policy.hidden.retain(|path| *path != checkout.project);
        }
        command
    };
    Ok(conclude(running, program::run(running, intent, with_source).await?, MAX_SETUP_OUTPUT_BYTES))
}

pub(super) async fn typed(
    running: &RunningOperation,
    intent: &Intent,
    typed: &UserCommand,
) -> Result<OperationOutput> {
    let with_deadline = || {
        let mut command = describe(&running.confinement(), running, intent, &typed.command);
        let timeout = typed.timeout_ms.map_or(Duration::MAX, Duration::from_millis);
        command.limits.deadline = command.limits.deadline.min(timeout);
        command
    };
    Ok(conclude(running, program::run(running, intent, with_deadline).await?, DEFAULT_OUTPUT_BYTES))
}
