use std::{fs, path::PathBuf, time::Duration};

use selvedge_core::{
    Result,
    owner::{CallResult, Intent},
    text::{abridge, clean},
    tools::RunHook,
    types::{Content, Digest, Hook, HookEvent},
};

use super::program::{self, Ended, shell, variables_file};
use crate::services::operation::RunningOperation;

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const SEPARATOR: u8 = 0x1e;
/// A spool has one output. This puts the hook's standard error at its end, behind the separator.
/// That goes through a file, since a pipe would wait for whatever the hook has left running.
const SPLIT: &str = r#"errors=$(mktemp -p /dev/shm 2>/dev/null || mktemp) || exit
exec 3>"$errors" 4<"$errors"
rm "$errors"
"$0" -c -- "$1" 2>&3 3>&- 4<&-
status=$?
printf '\036'
cat <&4
exit $status"#;
const CHANGED: &str =
    "echo 'its script has changed since it was trusted; see `selvedge trust`' >&2; exit 1";

/// The hook's script as it was trusted, and the folder of copies that it then needs.
fn trusted_script<'a>(
    running: &RunningOperation,
    hook: &'a Hook,
) -> (&'a str, Option<&'a PathBuf>) {
    let confinement = running.confinement();
    let is_unchanged = |(path, digest): &(PathBuf, Digest)| {
        let real = confinement.real(path);
        real.is_file() && fs::read(real).is_ok_and(|bytes| blake3::hash(&bytes) == *digest)
    };
    match &hook.with_copies {
        _ if hook.scripts.iter().all(is_unchanged) => (&hook.command, None),
        Some((script, copies)) => (script, Some(copies)),
        None => (CHANGED, None),
    }
}

pub(super) async fn run(
    running: &RunningOperation,
    intent: &Intent,
    run: &RunHook,
) -> Result<CallResult> {
    let describe = || {
        let (script, copies) = trusted_script(running, &run.hook);
        let argv = [shell(), "-c", SPLIT, shell(), script].map(String::from).into();
        let mut command = program::command(running, intent, argv);
        if let Some(policy) = &mut command.policy {
            policy.readable.extend(copies.cloned());
        }
        let variables = variables_file(running);
        let make_empty = || {
            fs::create_dir_all(variables.with_file_name(""))
                .and_then(|()| fs::File::options().create(true).append(true).open(&variables))
        };
        if run.hook.event == HookEvent::SessionStart && make_empty().is_ok() {
            command.env.insert("CLAUDE_ENV_FILE".into(), variables.to_string_lossy().into());
            if let Some(policy) = &mut command.policy {
                policy.scratch.push(variables.clone());
            }
        }
        let folder = run.hook.folder.to_string_lossy();
        command.env.extend(
            ["CLAUDE_PROJECT_DIR", "SELVEDGE_PROJECT_DIR"]
                .map(|name| (name.into(), folder.to_string())),
        );
        command.limits.deadline =
            command.limits.deadline.min(Duration::from_secs(run.hook.timeout_seconds));
        let mut input: serde_json::Value = serde_json::from_str(&run.input).unwrap_or_default();
        if let Ok(transcript) = super::transcript::bring_up_to_date(running) {
            input["transcript_path"] = transcript.to_string_lossy().into();
            if let Some(policy) = &mut command.policy {
                policy.readable.push(transcript.clone());
            }
        }
        command.input = Some(input.to_string());
        command
    };
    let Ended { effect, output } = program::run(running, intent, describe).await?;
    let bytes = [output.head, output.tail].concat();
    let split = bytes.iter().rposition(|byte| *byte == SEPARATOR).unwrap_or(bytes.len());
    let [stdout, stderr] = [&bytes[..split], &bytes[split..]]
        .map(|stream| abridge(&clean(stream), MAX_OUTPUT_BYTES).into_owned());
    let words = format!("{}\n{stdout}{stderr}", effect.status_line());
    let mut result = CallResult::saying(effect.outcome, "");
    result.content = vec![Content::Text(words)];
    result.effect = effect;
    result.output.text = stdout;
    result.output.errors = stderr;
    Ok(result)
}
