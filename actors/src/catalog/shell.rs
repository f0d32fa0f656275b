use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Arguments;
use crate::event::{Action, Edit, Exec, Typing};

pub(crate) const DEFAULT_OUTPUT_BYTES: usize = 32 << 10;
const MAX_OUTPUT_BYTES: usize = 96 << 10;
const MAX_YIELD_MS: u64 = 3_600_000;
/// The kernel refuses a longer argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;
/// What a FIFO is sure to take at once.
const MAX_TYPED_BYTES: usize = 32 << 10;

fn output_bytes(tokens: Option<usize>) -> usize {
    tokens.filter(|tokens| *tokens > 0).map_or(DEFAULT_OUTPUT_BYTES, |tokens| {
        tokens.saturating_mul(4).clamp(256, MAX_OUTPUT_BYTES)
    })
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExecCommand {
    /// The bash script.
    cmd: String,
    /// Default: the workspace.
    workdir: Option<PathBuf>,
    /// Give it a terminal, so that write_stdin can type at it.
    tty: Option<bool>,
    /// Use a login shell.
    login: Option<bool>,
    /// After this it goes on as a session. Default 30000.
    yield_time_ms: Option<u64>,
    /// Kill it after this.
    timeout_ms: Option<u64>,
    max_output_tokens: Option<usize>,
    /// Start a new turn when the session ends.
    wake_on_exit: Option<bool>,
    /// require_escalated asks the user to run it outside the sandbox.
    sandbox_permissions: Option<Permissions>,
    /// Why it must leave the sandbox.
    justification: Option<String>,
    /// Its first words, for the user to allow for good.
    prefix_rule: Option<Vec<String>>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Permissions {
    UseDefault,
    RequireEscalated,
}

impl Arguments for ExecCommand {
    const NAME: &str = "exec_command";
    const DESCRIPTION: &str = "Runs a shell command and returns its output and exit code. \
        Whatever it leaves in the background is killed when it exits; to keep a server, run it \
        in the foreground with a short yield_time_ms.";

    fn action(self, cwd: &Path) -> Result<Action, String> {
        let cwd = self.workdir.map_or(cwd.into(), |workdir| cwd.join(workdir));
        if let Some((folder, patch)) = patch_in(&self.cmd) {
            return Ok(Action::Edit(Edit::Patch { text: patch.into(), cwd: cwd.join(folder) }));
        }
        if self.cmd.trim().is_empty()
            || self.cmd.contains('\0')
            || self.cmd.len() > MAX_COMMAND_BYTES
        {
            return Err(format!(
                "cmd must hold 1 to {MAX_COMMAND_BYTES} bytes and no NUL; write long text with apply_patch"
            ));
        }
        Ok(Action::Exec(Exec {
            command: self.cmd,
            cwd,
            tty: self.tty == Some(true),
            login: self.login == Some(true),
            yield_ms: self.yield_time_ms.unwrap_or(30_000).clamp(100, MAX_YIELD_MS),
            timeout_ms: self.timeout_ms.filter(|ms| *ms > 0),
            max_output_bytes: output_bytes(self.max_output_tokens),
            escalate: self.sandbox_permissions == Some(Permissions::RequireEscalated),
            justification: self.justification,
            prefix: self.prefix_rule,
            wake: self.wake_on_exit == Some(true),
        }))
    }
}

/// The folder and the patch of a script that is only `[cd FOLDER &&] apply_patch <<MARK`.
fn patch_in(script: &str) -> Option<(String, &str)> {
    let (first_line, rest) = script.trim().split_once('\n')?;
    let (command, mark) = first_line.split_once("<<")?;
    let (patch, last_line) = rest.rsplit_once('\n')?;
    let folder = match &shlex::split(command)?.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["apply_patch" | "applypatch"] => String::new(),
        ["cd", folder, "&&", "apply_patch" | "applypatch"] => folder.to_string(),
        _ => return None,
    };
    (shlex::split(mark.trim_start_matches('-'))? == [last_line.trim()]).then_some((folder, patch))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct WriteStdin {
    session_id: u32,
    /// What to type. Leave out to only read. \u0003 is Ctrl-C.
    chars: Option<String>,
    /// How long to gather output.
    yield_time_ms: Option<u64>,
    max_output_tokens: Option<usize>,
}

impl Arguments for WriteStdin {
    const NAME: &str = "write_stdin";
    const DESCRIPTION: &str =
        "Types at a running session, or waits for it, and returns its new output.";

    fn action(self, _: &Path) -> Result<Action, String> {
        let chars = self.chars.unwrap_or_default();
        if chars.len() > MAX_TYPED_BYTES {
            return Err(format!(
                "chars holds more than {MAX_TYPED_BYTES} bytes; type less at a time"
            ));
        }
        let yield_ms = self
            .yield_time_ms
            .unwrap_or(if chars.is_empty() { 5000 } else { 500 })
            .min(MAX_YIELD_MS);
        let max_output_bytes = output_bytes(self.max_output_tokens);
        Ok(Action::Type(Typing { session: self.session_id, chars, yield_ms, max_output_bytes }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ReadOutput {
    id: String,
    /// In bytes.
    offset: Option<usize>,
}

impl Arguments for ReadOutput {
    const NAME: &str = "read_output";
    const DESCRIPTION: &str = "Reads a page of a result that was cut.";

    fn action(self, _: &Path) -> Result<Action, String> {
        Ok(Action::ReadOutput(self.id, self.offset.unwrap_or(0)))
    }
}
