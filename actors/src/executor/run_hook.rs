use std::time::Duration;

use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    text::{abridge, clean},
    tools::RunHook,
    types::{Content, private::status_line},
};

use super::program::{self, Ended, shell};
use crate::operation::RunningOperation;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const SEPARATOR: u8 = 0x1e;
/// A spool has one output. This puts the hook's standard error at its end, behind the separator.
const SPLIT: &str = r#"exec 3>&1
errors=$("$0" -c -- "$1" 2>&1 >&3 3>&-)
status=$?
printf '\036%s' "$errors"
exit $status"#;

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    run: &RunHook,
) -> Result<CallResult> {
    let describe = || {
        let argv = [shell(), "-c", SPLIT, shell(), &run.hook.command].map(String::from).into();
        let mut command = program::command(running, intent, argv);
        let folder = run.hook.folder.to_string_lossy();
        command.env.extend(
            ["CLAUDE_PROJECT_DIR", "SELVEDGE_PROJECT_DIR"]
                .map(|name| (name.into(), folder.to_string())),
        );
        command.limits.deadline =
            command.limits.deadline.min(Duration::from_secs(run.hook.timeout_seconds));
        command.input = Some(run.input.clone());
        command
    };
    let Ended { effect, output } = program::run(running, intent, describe).await?;
    let bytes = [output.head, output.tail].concat();
    let split = bytes.iter().rposition(|byte| *byte == SEPARATOR).unwrap_or(bytes.len());
    let [stdout, stderr] = [&bytes[..split], &bytes[split..]]
        .map(|it| abridge(&clean(it), MAX_OUTPUT_BYTES).into_owned());
    let words = format!("{}\n{stdout}{stderr}", status_line(&effect));
    let mut result = CallResult::saying(effect.outcome, "");
    result.content = vec![Content::Text(words)];
    result.effect = effect;
    result.output.text = stdout;
    result.output.errors = stderr;
    Ok(result)
}
