//! Claude Code's permissions, as our rules, hosts and paths.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;
use serde::Deserialize;

use crate::{
    Decision,
    policy::{Hosts, Project, Role, Rule},
    tools::ToolSpec,
};

/// If a pattern names more, or takes a longer search, its whole folder is closed.
const MAX_PATHS: usize = 200;
const MAX_SEARCHED: usize = 500_000;
/// Nobody keeps their secrets in these, and they are large.
const UNSEARCHED: [&str; 5] = [".git", "node_modules", "target", ".venv", "__pycache__"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

/// What one file allows and forbids, beside its hooks.
#[derive(Clone, Default)]
pub(super) struct Guards {
    pub rules: Vec<Rule>,
    pub hosts: Hosts,
    pub disabled_servers: Vec<String>,
    barred_roles: Vec<String>,
    unreadable: Vec<PathPattern>,
    unwritable: Vec<PathPattern>,
}

/// A line of a `.gitignore` in `folder`.
#[derive(Clone, PartialEq)]
pub(super) struct PathPattern {
    folder: PathBuf,
    line: String,
}

impl Guards {
    /// Relative paths are from `folder`.
    pub fn of(permissions: &Permissions, folder: &Path) -> Self {
        let mut guards = Self::default();
        let lists = [
            (Decision::Allow, &permissions.allow),
            (Decision::Ask, &permissions.ask),
            (Decision::Deny, &permissions.deny),
        ];
        for (decision, entries) in lists {
            for entry in entries.iter() {
                guards.take(decision, entry.trim(), folder);
            }
        }
        guards
    }

    fn take(&mut self, decision: Decision, entry: &str, folder: &Path) {
        let parts = entry.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let (tool, pattern) = parts.unwrap_or((entry, "*"));
        let restricts = decision >= Decision::Ask;
        let tools: &[&str] = match (tool, pattern) {
            ("Bash", "*") => &["exec_command", "write_stdin"],
            ("Bash", _) => return self.rules.push(Rule::pattern(decision, pattern)),
            ("Edit" | "Write" | "MultiEdit", "*") => &["apply_patch", "edit_file"],
            ("Read", "*") => &["view_image"],
            // A command cannot be asked about file by file, so `ask` closes the path too.
            ("Read", _) if restricts => {
                return self.unreadable.push(PathPattern::new(pattern, folder));
            }
            ("Edit" | "Write" | "MultiEdit", _) if restricts => {
                return self.unwritable.push(PathPattern::new(pattern, folder));
            }
            ("WebFetch", "*" | "domain:*") => &["web_fetch"],
            ("WebFetch", _) => {
                return self.take_host(decision, pattern.trim_start_matches("domain:"));
            }
            ("Agent" | "Task", "*") => &["spawn_agent"],
            ("Agent" | "Task", _) if decision == Decision::Deny => {
                return self.barred_roles.push(pattern.into());
            }
            ("Agent" | "Task", _) if restricts => &["spawn_agent"],
            ("*" | "mcp__*", _) if restricts => &[tool],
            _ if tool.starts_with("mcp__") => {
                return self.rules.push(Rule::tool(decision, mcp_tools(tool)));
            }
            // We have no such tool, so there is nothing to guard.
            _ => &[],
        };
        self.rules.extend(tools.iter().map(|tool| Rule::tool(decision, *tool)));
    }

    fn take_host(&mut self, decision: Decision, host: &str) {
        let mut hosts = Hosts::default();
        match decision {
            Decision::Deny => hosts.deny.push(host.into()),
            // A host that is in no list is asked about.
            Decision::Ask => {}
            _ => hosts.allow.push(host.into()),
        }
        match hosts.fault() {
            None => self.hosts.add(&hosts),
            Some(_) if decision == Decision::Deny => {
                self.rules.push(Rule::tool(Decision::Ask, "web_fetch"))
            }
            Some(_) => {}
        }
    }

    /// Whether any of it gives an agent more, and so needs trust.
    pub fn widens(&self) -> bool {
        !self.hosts.allow.is_empty() || !self.rules.iter().all(Rule::restricts)
    }

    pub fn narrows(&self) -> bool {
        let has_names = [&self.hosts.deny, &self.disabled_servers, &self.barred_roles]
            .iter()
            .any(|names| !names.is_empty());
        has_names
            || self.rules.iter().any(Rule::restricts)
            || !self.unreadable.is_empty()
            || !self.unwritable.is_empty()
    }

    /// Adds what narrows in `other`.
    pub fn narrow_by(&mut self, other: &Self) {
        add_new(&mut self.rules, other.rules.iter().filter(|rule| rule.restricts()));
        add_new(&mut self.hosts.deny, &other.hosts.deny);
        add_new(&mut self.disabled_servers, &other.disabled_servers);
        add_new(&mut self.barred_roles, &other.barred_roles);
        add_new(&mut self.unreadable, &other.unreadable);
        add_new(&mut self.unwritable, &other.unwritable);
    }

    /// `workspace` must stay readable, or nothing could run.
    pub fn add_to(&self, project: &mut Project, workspace: &Path) {
        add_new(&mut project.rules, &self.rules);
        add_new(&mut project.hosts.allow, &self.hosts.allow);
        add_new(&mut project.hosts.deny, &self.hosts.deny);
        for name in &self.barred_roles {
            let mut role = Role::default();
            role.description = "The user has barred this role.".into();
            role.tools = Some(Vec::new());
            project.roles.insert(name.clone(), role);
        }
        add_new(&mut project.protected, &paths_of(&self.unwritable, workspace));
        for path in paths_of(&self.unreadable, workspace) {
            if workspace.starts_with(&path) {
                project.rules.push(Rule::tool(Decision::Ask, "exec_command"));
                project.warnings.push(format!(
                    "reading is denied for too much of {}, so each command is asked about",
                    path.display()
                ));
            } else if !project.hidden.contains(&path) {
                project.hidden.push(path);
            }
        }
    }
}

pub(super) fn add_new<'a, T: Clone + PartialEq + 'a>(
    list: &mut Vec<T>,
    more: impl IntoIterator<Item = &'a T>,
) {
    for entry in more {
        if !list.contains(entry) {
            list.push(entry.clone());
        }
    }
}

/// `mcp__SERVER` stands for all its tools.
fn mcp_tools(written: &str) -> String {
    match written.split_once('*') {
        Some((start, _)) => ToolSpec::plain_name(start) + "*",
        None if written.matches("__").count() == 1 => ToolSpec::plain_name(written) + "__*",
        None => ToolSpec::plain_name(written),
    }
}

impl PathPattern {
    fn new(written: &str, project: &Path) -> Self {
        let (top, rest) = if let Some(rest) = written.strip_prefix("//") {
            ("/".into(), rest)
        } else if let Some(rest) = written.strip_prefix("~/") {
            (std::env::home_dir().unwrap_or_default(), rest)
        } else if written.contains('/') {
            (project.to_owned(), written.trim_start_matches("./").trim_start_matches('/'))
        } else {
            return Self { folder: project.into(), line: written.into() };
        };
        let parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        let plain = parts.iter().take_while(|part| !part.contains(['*', '?', '['])).count();
        let folder = selvedge_sandbox::resolve(&top.join(parts[..plain].join("/")));
        let line = match &parts[plain..] {
            [] | ["**"] | ["*"] | ["**", "*"] => String::new(),
            wild => format!("/{}", wild.join("/")),
        };
        Self { folder, line }
    }
}

/// The paths that the patterns name now. Each folder is searched once.
fn paths_of(patterns: &[PathPattern], workspace: &Path) -> Vec<PathBuf> {
    let mut by_folder = std::collections::BTreeMap::<&Path, Vec<&str>>::new();
    for pattern in patterns {
        by_folder.entry(&pattern.folder).or_default().push(&pattern.line);
    }
    let mut paths = Vec::new();
    for (folder, lines) in by_folder {
        // Above the project lies the whole disk, or the user's home folder, which is closed anyway.
        let top = super::top_of(workspace);
        let searched = if top.starts_with(folder) { top } else { folder };
        let found = (!lines.contains(&"")).then(|| search(folder, searched, &lines)).flatten();
        paths.extend(found.unwrap_or_else(|| {
            vec![if lines.contains(&"") { folder.into() } else { searched.into() }]
        }));
    }
    paths.retain(|path| path.to_str().is_some());
    paths
}

fn search(folder: &Path, searched: &Path, lines: &[&str]) -> Option<Vec<PathBuf>> {
    let mut builder = GitignoreBuilder::new(folder);
    lines.iter().try_for_each(|line| builder.add_line(None, line).map(drop)).ok()?;
    let matcher = builder.build().ok()?;
    let mut found = Vec::new();
    let mut waiting = vec![searched.to_owned()];
    let mut count = 0;
    while let Some(next) = waiting.pop() {
        for entry in std::fs::read_dir(next).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            count += 1;
            if matcher.matched(entry.path(), is_folder).is_ignore() {
                found.push(entry.path());
            } else if is_folder && !UNSEARCHED.iter().any(|name| entry.file_name() == *name) {
                waiting.push(entry.path());
            }
        }
        if count > MAX_SEARCHED || found.len() > MAX_PATHS {
            return None;
        }
    }
    found.sort();
    Some(found)
}
