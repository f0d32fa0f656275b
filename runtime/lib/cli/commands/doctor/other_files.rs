//! For `doctor`: the files of a project's set-up that no other line names, and what becomes of each.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::trial::Finding;
use crate::cli::ui::text::brief;

const FOLDERS: [&str; 4] = [".agents", ".claude", ".codex", ".selvedge"];
const INSTRUCTIONS: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md"];
const SERVERS: &str = ".mcp.json";
const MAX_ENTRIES: usize = 200_000;
const MAX_NAMES_CHARS: usize = 600;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    NestedInstructions,
    OfSubfolder,
    OfHooks,
    Unused,
}

impl Fate {
    fn finding(self, names: &str) -> Finding {
        let (topic, why) = match self {
            Self::NestedInstructions => {
                ("set-up", "given to the model once it works in their folder")
            }
            Self::OfSubfolder => ("left out", "only for threads that start in their folder"),
            Self::OfHooks => ("set-up", "used only if a hook runs or reads them"),
            Self::Unused => {
                ("left out", "not read by Selvedge; the model can open them as any file")
            }
        };
        (topic, Ok(format!("{why}: {}", brief(names, MAX_NAMES_CHARS))))
    }
}

/// `named` are the files that have a line of their own. For a skill, that is its whole folder.
pub fn findings(root: &Path, cwd: &Path, named: &[PathBuf]) -> Vec<Finding> {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    let mut groups = BTreeMap::<Fate, Vec<String>>::new();
    for entry in walk.build().take(MAX_ENTRIES).flatten() {
        let path = entry.path();
        if let Some(fate) = fate_of(path, root, cwd)
            && path.is_file()
            && !named.iter().any(|named| path.starts_with(named))
        {
            let name = path.strip_prefix(root).unwrap_or(path);
            groups.entry(fate).or_default().push(name.display().to_string());
        }
    }
    let line = |(fate, names): (Fate, Vec<String>)| {
        fate.finding(&format!("({}) {}", names.len(), names.join(", ")))
    };
    groups.into_iter().map(line).collect()
}

/// `None` for a file that is no part of a set-up, or that is a role's.
fn fate_of(path: &Path, root: &Path, cwd: &Path) -> Option<Fate> {
    let is_named = |path: &Path, names: &[&str]| names.iter().any(|name| path.ends_with(name));
    let mut above = path.ancestors().skip(1).take_while(|folder| *folder != root);
    let Some(set_up) = above.find(|folder| is_named(folder, &FOLDERS)) else {
        let is_in_subfolder = !cwd.starts_with(path.parent()?);
        return match is_in_subfolder {
            true if is_named(path, &INSTRUCTIONS) => Some(Fate::NestedInstructions),
            true if path.ends_with(SERVERS) => Some(Fate::OfSubfolder),
            false if is_named(path, &INSTRUCTIONS) => Some(Fate::Unused),
            _ => None,
        };
    };
    if !cwd.starts_with(set_up.parent()?) {
        Some(Fate::OfSubfolder)
    } else if path.starts_with(set_up.join("hooks")) {
        Some(Fate::OfHooks)
    } else if is_role(path, set_up) {
        None
    } else {
        Some(Fate::Unused)
    }
}

/// Each of these is listed as a role, or with the reason why it is none.
fn is_role(path: &Path, set_up: &Path) -> bool {
    set_up.ends_with(".claude")
        && path.starts_with(set_up.join("agents"))
        && path.extension().is_some_and(|ending| ending == "md")
        && !path.ends_with("README.md")
}
