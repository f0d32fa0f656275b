//! `AGENTS.md`, and `CLAUDE.md` with its imports.

use std::path::{Path, PathBuf};

use selvedge_core::types::InstructionFile;
use selvedge_sandbox::resolve;

use super::{Locate, Reader, entry_named};

const CLAUDES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_BYTES_IN_ALL: usize = 512 << 10;

fn agents_file(locate: Locate<'_>, folder: &Path) -> Option<PathBuf> {
    let is_filled = |path: &PathBuf| locate(path).metadata().is_ok_and(|file| file.len() > 0);
    let overriding = entry_named(locate, folder, "AGENTS.override.md").filter(is_filled);
    overriding.or_else(|| entry_named(locate, folder, "AGENTS.md"))
}

fn claude_files(locate: Locate<'_>, folder: &Path) -> Vec<PathBuf> {
    let find = |name: &&str| match name.rsplit_once('/') {
        Some((within, name)) => entry_named(locate, &folder.join(within), name),
        None => entry_named(locate, folder, name),
    };
    CLAUDES.iter().filter_map(find).collect()
}

fn first_file(locate: Locate<'_>, folder: &Path) -> Option<PathBuf> {
    agents_file(locate, folder).or_else(|| claude_files(locate, folder).into_iter().next())
}

pub(super) fn has_any(locate: Locate<'_>, folder: &Path) -> bool {
    first_file(locate, folder).is_some()
}

pub(super) fn has_new(locate: Locate<'_>, folder: &Path, given: &[PathBuf]) -> bool {
    // What a dependency tells its own developers is no word of the user's.
    let is_foreign = folder.iter().any(|name| name == "node_modules" || name == "site-packages");
    let is_given = |file: &Path| {
        given.iter().any(|instruction_file| locate(instruction_file) == resolve(&locate(file)))
    };
    !is_foreign && first_file(locate, folder).is_some_and(|file| !is_given(&file))
}

/// The words that start with `@`, outside code.
fn imports_in(text: &str) -> impl Iterator<Item = &str> {
    let mut is_fenced = false;
    let prose = text.lines().filter(move |line| {
        let is_fence = ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        is_fenced ^= is_fence;
        !is_fence && !is_fenced
    });
    let words = prose.flat_map(|line| line.split('`').step_by(2)).flat_map(str::split_whitespace);
    let named = words.filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
    named
        .map(|name| name.trim_end_matches(['.', ',', ';', ':', ')']))
        .filter(|name| !name.is_empty())
}

impl Reader<'_> {
    pub(super) fn instructions_of(&mut self, folder: &Path) {
        let locate = |path: &Path| self.files.locate(path);
        let claudes = claude_files(&locate, folder);
        let Some(agents) = agents_file(&locate, folder) else {
            return claudes.iter().for_each(|file| self.include(file, MAX_IMPORT_DEPTH));
        };
        self.include(&agents, 0);
        let own = self
            .words
            .instructions
            .last()
            .map(|instruction_file| instruction_file.text.clone())
            .unwrap_or_default();
        for other in claudes {
            let Some(text) = self.text(&other).filter(|text| !own.ends_with(text)) else {
                continue;
            };
            // Most such files only point at the other.
            if text.lines().any(|line| !line.trim().is_empty() && !line.contains("AGENTS.md")) {
                self.include(&other, MAX_IMPORT_DEPTH);
            }
        }
    }

    /// What the user tells Claude Code in every project. `folder` is their home folder.
    pub(super) fn users_instructions(&mut self, folder: &Path) {
        if let Some(file) = self.entry_named(&folder.join(".claude"), "CLAUDE.md") {
            self.include(&file, MAX_IMPORT_DEPTH);
        }
        self.rules_of(folder);
    }

    /// A rule for some paths says so in its front matter, which the model gets with it.
    pub(super) fn rules_of(&mut self, folder: &Path) {
        for file in self.markdown_beneath(&folder.join(".claude/rules")) {
            let earlier = self.words.instructions.len();
            self.include(&file, MAX_IMPORT_DEPTH);
            if let Some(rule) = self
                .words
                .instructions
                .get_mut(earlier)
                .filter(|rule| rule.text.contains("\npaths:"))
            {
                rule.text += "\n(That holds only for files that match its paths.)";
            }
        }
    }

    /// `depth` is how far its imports are followed.
    fn include(&mut self, named: &Path, depth: usize) {
        let path = self.files.resolve(named);
        let instruction_files = &self.words.instructions;
        if instruction_files.iter().any(|instruction_file| instruction_file.path == path) {
            return;
        }
        if instruction_files
            .iter()
            .map(|instruction_file| instruction_file.text.len())
            .sum::<usize>()
            > MAX_BYTES_IN_ALL
        {
            let why = format!("not used, since the instructions pass {MAX_BYTES_IN_ALL} bytes");
            return self.leave_out(named, why);
        }
        let text = self.text(named).unwrap_or_else(|| "(It cannot be read.)".into());
        let instruction_file = InstructionFile {
            path,
            text: format!("Instructions from {}:\n{text}", named.display()),
        };
        self.words.instructions.push(instruction_file);
        for import in imports_in(&text).filter(|_| depth > 0) {
            let in_home = import.strip_prefix("~/").zip(self.user_home.as_ref());
            let beside = || named.with_file_name("").join(import);
            let file = in_home.map_or_else(beside, |(rest, home)| home.join(rest));
            let is_file = self.files.locate(&file).is_file();
            // Any other is the name of a person or a package.
            if !is_file && !import.ends_with(".md") {
                continue;
            } else if depth == 1 {
                self.leave_out(&file, format!("imports nest only {MAX_IMPORT_DEPTH} deep"));
            } else if is_file {
                self.include(&file, depth - 1);
            } else {
                self.leave_out(
                    &file,
                    format!("{} imports it, and it is not there", named.display()),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn imports_are_found_in_prose_alone() {
        let text = "See @a.md, and (@b/c.md).\nme@d.md `@e.md`\n```\n@f.md\n```\n- @~/g.md";
        assert_eq!(Vec::from_iter(super::imports_in(text)), ["a.md", "b/c.md", "~/g.md"]);
    }
}
