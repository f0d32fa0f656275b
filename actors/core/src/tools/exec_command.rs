use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Action, ApplyPatch, Arguments, Recover, Scope, Tool, Writes, path_in};
use crate::governor::prefix_to_offer;
use crate::types::{Body, SandboxMode, Subject, ToolCall};

/// How much of an output the model gets, unless it asks for another amount.
pub const DEFAULT_OUTPUT_BYTES: usize = 32 << 10;
const MAX_OUTPUT_BYTES: usize = 96 << 10;
pub(super) const MAX_YIELD_MS: u64 = 3_600_000;
/// The kernel refuses a longer argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;
const PATCH_COMMANDS: [&str; 2] = ["apply_patch", "applypatch"];

/// Runs a command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExecCommand {
    /// The script.
    pub command: String,
    /// Where.
    pub cwd: PathBuf,
    /// Whether it gets a terminal.
    pub tty: bool,
    /// Whether the shell reads the user's profile.
    pub login: bool,
    /// When it becomes a session.
    pub yield_ms: u64,
    /// When it is killed, if sooner than the configured deadline.
    pub timeout_ms: Option<u64>,
    /// How much output the model gets.
    pub max_output_bytes: usize,
    /// Whether it asks to run outside the sandbox.
    pub escalate: bool,
    /// The model's reason for that.
    pub justification: Option<String>,
    /// A prefix that the model suggests be allowed for good.
    pub prefix: Option<Vec<String>>,
    /// Whether its end, as a session, wakes the thread.
    pub wake: bool,
}

impl Tool for ExecCommand {
    fn access(&self, scope: &Scope<'_>) -> Access {
        Access::within(if self.escalate { SandboxMode::DangerFullAccess } else { scope.sandbox })
    }

    fn recover(&self) -> Recover {
        Recover::FromSpool
    }

    fn writes(&self, sandbox: SandboxMode) -> Writes {
        Writes::of_program(sandbox)
    }

    fn body(&self, _: &ToolCall) -> Body {
        command_body(&self.command, &self.cwd)
    }

    fn subject(&self, _: &ToolCall, _: &Body) -> Subject {
        let prefix = prefix_to_offer(&self.command, self.prefix.as_deref());
        Subject::Command { command: self.command.clone(), cwd: self.cwd.clone(), prefix }
    }

    fn grant(&self, _: &ToolCall) -> String {
        format!("{:?} {}", self.cwd, self.command)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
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

impl Arguments for Args {
    const NAME: &str = "exec_command";
    const DESCRIPTION: &str = "Runs a shell command and returns its output and exit code. \
        Whatever it leaves in the background is killed when it exits; to keep a server, run it \
        in the foreground with a short yield_time_ms.";

    fn action(self, cwd: &Path) -> Result<Action, String> {
        let cwd = self.workdir.map_or(Ok(cwd.into()), |workdir| path_in(cwd, &workdir))?;
        if let Some((folder, patch)) = patch_in(&self.cmd) {
            let cwd = path_in(&cwd, folder.as_ref())?;
            return Ok(ApplyPatch { text: patch.into(), cwd }.into());
        }
        // No such program exists, so the patch would fail and the commands around it would run.
        if self.cmd.contains("*** Begin Patch")
            && crate::governor::runs_any(&self.cmd, &PATCH_COMMANDS)
        {
            return Err("apply_patch cannot share a script with other commands; send the patch \
                to the apply_patch tool, and the commands in a call of their own"
                .into());
        }
        if self.cmd.trim().is_empty()
            || self.cmd.contains('\0')
            || self.cmd.len() > MAX_COMMAND_BYTES
        {
            return Err(format!(
                "cmd must hold 1 to {MAX_COMMAND_BYTES} bytes and no NUL; write long text with apply_patch"
            ));
        }
        Ok(Action::from(ExecCommand {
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

pub(super) fn command_body(command: &str, cwd: &Path) -> Body {
    let command = command.into();
    let cwd = cwd.into();
    Body::Command { command, cwd, session: None, output: String::new(), full_output: None }
}

pub(super) fn output_bytes(tokens: Option<usize>) -> usize {
    tokens.filter(|tokens| *tokens > 0).map_or(DEFAULT_OUTPUT_BYTES, |tokens| {
        tokens.saturating_mul(4).clamp(256, MAX_OUTPUT_BYTES)
    })
}

/// The folder and the patch of a script that is only `[cd FOLDER &&] apply_patch <<MARK`.
fn patch_in(script: &str) -> Option<(String, &str)> {
    let (first_line, rest) = script.trim().split_once('\n')?;
    let (command, mark) = first_line.split_once("<<")?;
    let (patch, last_line) = rest.rsplit_once('\n')?;
    let folder = match &shlex::split(command)?.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [name] if PATCH_COMMANDS.contains(name) => String::new(),
        ["cd", folder, "&&", name] if PATCH_COMMANDS.contains(name) => folder.to_string(),
        _ => return None,
    };
    let mark = shlex::split(mark.trim_start_matches('-'))?;
    let ends_only_once = patch.lines().all(|line| mark != [line]);
    (mark == [last_line.trim()] && ends_only_once).then_some((folder, patch))
}
