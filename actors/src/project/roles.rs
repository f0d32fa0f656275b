//! Claude Code's sub-agents, as roles. Such a file can only narrow what a thread has.

use std::path::Path;

use selvedge_core::types::{Hook, HookEvent, Role, SandboxMode};
use yaml_rust2::Yaml;

use super::{Reader, front_matter};

pub(super) const FOLDER: &str = ".claude/agents";
const MAX_ROLES: usize = 128;
const WRITERS: [&str; 5] = ["Bash", "Edit", "MultiEdit", "NotebookEdit", "Write"];

/// Ours for one of theirs. Reading and searching are commands here.
fn tools_for(theirs: &str) -> Vec<String> {
    let ours = match theirs {
        "Bash" | "Glob" | "Grep" | "LS" => vec!["exec_command", "write_stdin", "read_output"],
        "Read" => vec!["exec_command", "write_stdin", "read_output", "view_image"],
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => vec!["apply_patch", "edit_file"],
        "Agent" | "Task" => selvedge_core::tools::AGENT_TOOLS.into(),
        "TodoWrite" => vec!["update_plan"],
        "WebFetch" => vec!["web_fetch"],
        // A server's name stands for all its tools.
        server
            if server.starts_with("mcp__")
                && server.matches("__").count() == 1
                && !server.ends_with('*') =>
        {
            return vec![format!("{server}__*")];
        }
        other => vec![other],
    };
    ours.into_iter().map(Into::into).collect()
}

fn names_in(list: &str) -> impl Iterator<Item = &str> {
    let names = list.split(',').filter_map(|name| name.split('(').next());
    names.map(|name| name.trim_matches([' ', '[', ']'])).filter(|name| !name.is_empty())
}

fn parse(text: &str) -> Result<(Option<String>, Role), String> {
    let front_matter::Document { mut fields, hooks, body } = front_matter::parse(text)?;
    let mut role = Role::default();
    role.description = fields.remove("description").ok_or("it has no description")?;
    role.instructions = Some(body.into());
    if let Some(list) = fields.get("tools").filter(|list| !["", "*"].contains(&list.as_str())) {
        role.tools = Some(names_in(list).flat_map(tools_for).collect());
        let may_write = names_in(list).any(|name| WRITERS.contains(&name));
        role.sandbox = (!may_write).then_some(SandboxMode::ReadOnly);
    }
    for barred in fields.get("disallowedtools").iter().flat_map(|list| names_in(list)) {
        let tools = role.tools.get_or_insert_with(|| vec!["*".into()]);
        tools.extend(tools_for(barred).iter().map(|tool| format!("!{tool}")));
    }
    let barred = fields
        .get("disallowedtools")
        .map(|list| Vec::from_iter(names_in(list)))
        .unwrap_or_default();
    let bars_writing = barred.contains(&"Edit") && barred.contains(&"Write");
    if bars_writing
        || fields.get("permissionmode").is_some_and(|mode| mode.eq_ignore_ascii_case("plan"))
    {
        role.sandbox = Some(SandboxMode::ReadOnly);
    }
    role.hooks = hooks.map(|hooks| guards_in(&hooks)).unwrap_or_default();
    Ok((fields.remove("name"), role))
}

/// A role is used without trust, so of its hooks only those that guard its calls are run.
fn guards_in(hooks: &Yaml) -> Vec<Hook> {
    if hooks.is_badvalue() {
        return vec![Hook::asking("the hooks of its role cannot be read")];
    }
    let mut guards = Vec::new();
    for group in hooks["PreToolUse"].as_vec().into_iter().flatten() {
        for handler in group["hooks"].as_vec().into_iter().flatten() {
            let mut hook =
                match handler["command"].as_str().filter(|_| handler["args"].is_badvalue()) {
                    Some(command) => Hook::new(HookEvent::PreToolUse, command),
                    None => Hook::asking("a hook of its role is no shell command"),
                };
            hook.matcher = group["matcher"].as_str().unwrap_or_default().into();
            hook.condition = handler["if"].as_str().map(Into::into);
            guards.push(hook.fault().map_or(hook, |why| Hook::asking(&why)));
        }
    }
    guards
}

impl Reader<'_> {
    pub(super) fn roles_in(&mut self, folder: &Path) {
        for file in self.markdown_beneath(folder) {
            let Some(text) = self.text(&file) else { continue };
            match parse(&text) {
                Ok(_) if self.words.roles.len() == MAX_ROLES => {
                    self.leave_out(&file, format!("there are more than {MAX_ROLES} roles"));
                }
                Ok((name, mut role)) => {
                    for hook in &mut role.hooks {
                        hook.source.clone_from(&file);
                        hook.folder = folder.ancestors().nth(2).unwrap_or(folder).into();
                    }
                    let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into();
                    self.words.roles.entry(name.unwrap_or_else(stem)).or_insert(role);
                }
                Err(why) => self.leave_out(&file, format!("this role is not used, since {why}")),
            }
        }
    }
}
