//! What a hook reads on its standard input, in the words of Claude Code and Codex.

use serde_json::{Value, json};

use crate::{
    owner::{CallResult, State, call::Call},
    tools::{self, Action, ExecutorAction, OwnerAction},
    types::{ApprovalPolicy, Change, Content, Hook, ThreadId, wildcard_matches},
};

/// What an event is about.
#[derive(Default)]
pub(super) struct Cause {
    /// The field for the name that the matcher takes.
    pub name_field: &'static str,
    /// All that it is known as. With none, matchers do not apply.
    pub names: Vec<String>,
    pub fields: Value,
}

impl Cause {
    pub fn of(fields: Value) -> Self {
        Self { fields, ..Self::default() }
    }

    pub fn named(name_field: &'static str, name: &str) -> Self {
        Self { name_field, names: vec![name.into()], fields: Value::Null }
    }

    /// `condition` is `Tool` or `Tool(pattern)`. In doubt the hook runs.
    fn may_meet(&self, condition: &str) -> bool {
        let condition = condition.trim();
        let (tool, pattern) = condition
            .strip_suffix(')')
            .and_then(|rest| rest.split_once('('))
            .unwrap_or((condition, "*"));
        let is_named =
            |name: &String| wildcard_matches(tool, name) || name.starts_with(&format!("{tool}__"));
        let is_plain =
            tool.chars().all(|letter| letter.is_alphanumeric() || "_-*".contains(letter));
        if !is_plain || self.name_field != "tool_name" {
            return true;
        }
        let input = &self.fields["tool_input"];
        let fits = match (input["file_path"].as_str(), input["command"].as_str()) {
            (Some(path), _) if !pattern.contains(['?', '[', '{']) => {
                let from_anywhere = pattern.trim_start_matches(['.', '~', '/']).replace("**/", "");
                wildcard_matches(&format!("*{from_anywhere}*"), path)
            }
            (None, Some(script)) => crate::governor::may_match(pattern, script),
            _ => true,
        };
        fits && self.names.iter().any(is_named)
    }

    /// `None` if the hook does not match.
    pub fn input_for(&self, hook: &Hook, state: &State, thread: ThreadId) -> Option<String> {
        if hook.condition.as_ref().is_some_and(|condition| !self.may_meet(condition)) {
            return None;
        }
        let settings = state.settings();
        let never_asks = settings.approval == ApprovalPolicy::Never;
        let mut input = json!({
            "session_id": state.origin().root(thread),
            "turn_id": state.active_turn(),
            "transcript_path": null,
            "cwd": settings.cwd,
            "model": settings.model.name,
            "permission_mode": if never_asks { "dontAsk" } else { "default" },
            "hook_event_name": hook.event,
        });
        if state.origin().lineage.is_some() {
            input["agent_id"] = json!(thread);
        }
        if !self.names.is_empty() {
            input[self.name_field] = json!(self.names.iter().find(|name| hook.matches(name))?);
        }
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            input[name] = value.clone();
        }
        Some(input.to_string())
    }
}

/// One for each file of a patch, since guards and formatters look at `file_path`.
pub(super) fn of_call(call: &Call, response: Value) -> Vec<Cause> {
    let cause = |(aliases, input): (&[&str], Value)| {
        let mut fields = json!({ "tool_input": input, "tool_use_id": call.id });
        if !response.is_null() {
            fields["tool_response"] = response.clone();
        }
        let names = aliases.iter().copied().chain([call.request.name.as_str()]);
        Cause { name_field: "tool_name", names: names.map(Into::into).collect(), fields }
    };
    views(call).into_iter().map(cause).collect()
}

/// The names that others give its tool, with its arguments as they have them.
fn views(call: &Call) -> Vec<(&'static [&'static str], Value)> {
    let own = || Value::from(tools::arguments(&call.request).unwrap_or_default());
    let view: (&[&str], _) = match &*call.action {
        Action::Executor(ExecutorAction::ExecCommand(exec)) => {
            (&["Bash"], json!({ "command": exec.command, "workdir": exec.cwd }))
        }
        // A shell that is typed at runs commands too.
        Action::Executor(ExecutorAction::WriteStdin(typing)) if !typing.chars.is_empty() => {
            (&["Bash"], json!({ "command": typing.chars }))
        }
        Action::Executor(ExecutorAction::ApplyPatch(patch)) => {
            return call
                .changes
                .iter()
                .map(|planned| view_of_patch(&patch.text, &planned.change))
                .collect();
        }
        Action::Executor(ExecutorAction::Merge(_)) => {
            let names: &[&str] = &["Edit", "Write"];
            return call
                .changes
                .iter()
                .map(|planned| (names, json!({ "file_path": planned.change.path })))
                .collect();
        }
        Action::Executor(ExecutorAction::EditFile(edit)) => {
            let path = call.changes.first().map_or(&edit.path, |planned| &planned.change.path);
            if edit.old.is_empty() {
                (&["Write", "apply_patch"], json!({ "file_path": path, "content": edit.new }))
            } else {
                let input = json!({
                    "file_path": path,
                    "old_string": edit.old,
                    "new_string": edit.new,
                    "replace_all": edit.everywhere,
                });
                (&["Edit", "apply_patch"], input)
            }
        }
        Action::Executor(ExecutorAction::ViewImage(view)) => {
            (&["Read"], json!({ "file_path": view.path }))
        }
        Action::Executor(ExecutorAction::WebFetch(_)) => (&["WebFetch"], own()),
        Action::Owner(OwnerAction::SpawnAgent(spawn)) => {
            (&["Agent", "Task"], json!({ "prompt": spawn.message, "subagent_type": spawn.role }))
        }
        _ => (&[], own()),
    };
    vec![view]
}

/// One file of a patch, as the `Write` or the `Edit` that it is.
fn view_of_patch(patch: &str, change: &Change) -> (&'static [&'static str], Value) {
    let old = lines_of(patch, change, '-');
    let new = lines_of(patch, change, '+');
    let mut input = json!({ "command": patch, "file_path": change.path.to_string_lossy() });
    if change.before.is_none() {
        input["content"] = new.into();
        return (&["Write", "Edit", "MultiEdit", "apply_patch"], input);
    }
    input["old_string"] = old.into();
    input["new_string"] = new.into();
    (&["Edit", "Write", "MultiEdit", "apply_patch"], input)
}

/// The lines with this `sign` for the file. If a link hides which are its own, those of all files.
fn lines_of(patch: &str, change: &Change, sign: char) -> String {
    let mut own = None;
    let mut all = String::new();
    let mut is_in_own = false;
    for line in patch.lines() {
        if let Some((kind, name)) =
            line.trim().strip_prefix("*** ").and_then(|header| header.split_once(": "))
        {
            let is_named = std::path::Path::new(name.trim()).file_name() == change.path.file_name();
            is_in_own = is_named || is_in_own && kind == "Move to";
            own = own.or(is_in_own.then(String::new));
        } else if let Some(text) = line.strip_prefix(sign) {
            all.extend([text, "\n"]);
            own.iter_mut().filter(|_| is_in_own).for_each(|own| own.extend([text, "\n"]));
        }
    }
    own.unwrap_or(all)
}

pub(super) fn response(call: &Call, result: &CallResult) -> Value {
    match call.action.command() {
        Some(_) => json!({
            "stdout": result.output.text,
            "stderr": "",
            "exit_code": result.effect.exit_code,
        }),
        None => json!({ "success": true, "output": Content::text_of(&result.content) }),
    }
}
