//! Claude Code's sub-agents, as roles. Such a file can only narrow what a thread has.

use std::path::Path;

use selvedge_core::types::{Role, SandboxMode};

use super::{Reader, front_matter};

pub(super) const FOLDER: &str = ".claude/agents";
const MAX_ROLES: usize = 128;
const WRITERS: [&str; 5] = ["Bash", "Edit", "MultiEdit", "NotebookEdit", "Write"];

/// Ours for one of theirs. Reading and searching are commands here.
fn tools_for(theirs: &str) -> Vec<&str> {
    match theirs {
        "Bash" | "Glob" | "Grep" | "LS" => vec!["exec_command", "write_stdin", "read_output"],
        "Read" => vec!["exec_command", "write_stdin", "read_output", "view_image"],
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => vec!["apply_patch", "edit_file"],
        "Agent" | "Task" => selvedge_core::tools::AGENT_TOOLS.into(),
        "TodoWrite" => vec!["update_plan"],
        "WebFetch" => vec!["web_fetch"],
        other => vec![other],
    }
}

fn names_in(list: &str) -> impl Iterator<Item = &str> {
    let names = list.split(',').filter_map(|name| name.split('(').next());
    names.map(|name| name.trim_matches([' ', '[', ']'])).filter(|name| !name.is_empty())
}

fn parse(text: &str) -> Result<(Option<String>, Role), String> {
    let front_matter::Document { mut fields, body } = front_matter::parse(text)?;
    let mut role = Role::default();
    role.description = fields.remove("description").ok_or("it has no description")?;
    role.instructions = Some(body.into());
    if let Some(list) = fields.get("tools").filter(|list| !["", "*"].contains(&list.as_str())) {
        role.tools = Some(names_in(list).flat_map(tools_for).map(Into::into).collect());
        let may_write = names_in(list).any(|name| WRITERS.contains(&name));
        role.sandbox = (!may_write).then_some(SandboxMode::ReadOnly);
    }
    for barred in fields.get("disallowedtools").iter().flat_map(|list| names_in(list)) {
        let tools = role.tools.get_or_insert_with(|| vec!["*".into()]);
        tools.extend(tools_for(barred).iter().map(|tool| format!("!{tool}")));
    }
    Ok((fields.remove("name"), role))
}

impl Reader<'_> {
    pub(super) fn roles_in(&mut self, folder: &Path) {
        let grouped = self
            .entries(folder)
            .into_iter()
            .flat_map(|entry| [self.entries(&entry), vec![entry]].concat());
        let grouped: Vec<_> = grouped.collect();
        let is_markdown =
            |file: &Path| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"));
        for file in
            grouped.into_iter().filter(|file| is_markdown(file) && !file.ends_with("README.md"))
        {
            let Some(text) = self.text(&file) else { continue };
            match parse(&text) {
                Ok(_) if self.words.roles.len() == MAX_ROLES => {
                    self.leave_out(&file, format!("there are more than {MAX_ROLES} roles"));
                }
                Ok((name, role)) => {
                    let stem = || file.file_stem().unwrap_or_default().to_string_lossy().into();
                    self.words.roles.entry(name.unwrap_or_else(stem)).or_insert(role);
                }
                Err(why) => self.leave_out(&file, format!("this role is not used, since {why}")),
            }
        }
    }
}
