//! Folders with a `SKILL.md`, by the Agent Skills format.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Regex};
use selvedge_core::{text::start_of, types::InstructionFile};

use super::{Reader, front_matter};

const FOLDERS: [&str; 3] = [".agents/skills", ".claude/skills", ".codex/skills"];
pub(super) const COMMANDS: &str = ".claude/commands";
const MAX_SKILLS: usize = 256;
const MAX_DESCRIPTION_BYTES: usize = 2048;

/// A skill, without its body.
#[derive(Debug, Clone)]
pub struct Skill {
    /// What people call it.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// Its `SKILL.md`.
    pub path: PathBuf,
    /// Whether it is the user's own, and not the project's.
    pub is_users: bool,
    /// Whether only the user may choose it.
    pub is_manual: bool,
}

pub(super) fn folders_in(folder: &Path) -> [PathBuf; 3] {
    FOLDERS.map(|name| folder.join(name))
}

/// Fills in `$ARGUMENTS`, and `$ARGUMENTS[N]` or `$N` for one word of them, counted from 0.
pub(crate) fn with_arguments(text: &str, arguments: &str) -> String {
    static PLACES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$ARGUMENTS(?:\[(\d+)\])?|\$(\d)\b").expect("it is valid"));
    let words: Vec<_> = arguments.split_whitespace().collect();
    let fill = |place: &Captures<'_>| match place.get(1).or(place.get(2)) {
        None => arguments.to_owned(),
        // With no such word it is most likely a shell's variable, or a price.
        Some(number) => number
            .as_str()
            .parse()
            .ok()
            .and_then(|at: usize| words.get(at).copied())
            .unwrap_or(&place[0])
            .to_owned(),
    };
    PLACES.replace_all(text, fill).into()
}

impl Reader<'_> {
    /// Claude Code's commands are skills of one file, which need no front matter.
    pub(super) fn commands_in(&mut self, folder: &Path, is_users: bool) {
        for file in self.markdown_beneath(folder) {
            let Some(text) = self.text(&file) else { continue };
            let mut fields =
                front_matter::parse(&text).map(|document| document.fields).unwrap_or_default();
            let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let is_manual = !fields.contains_key("description")
                || fields.get("disable-model-invocation").is_some_and(|flag| flag == "true");
            let description = fields
                .remove("description")
                .unwrap_or_else(|| text.lines().next().unwrap_or_default().into());
            let description = start_of(&description, MAX_DESCRIPTION_BYTES).into();
            let skills = &self.words.skills;
            // Claude Code tells two of one name apart by their folders.
            let inside = file.strip_prefix(folder).unwrap_or(&file).with_extension("");
            let long_name = inside.to_string_lossy().replace('/', ":");
            match [name, long_name]
                .into_iter()
                .find(|name| skills.iter().all(|skill| skill.name != *name))
            {
                _ if skills.len() == MAX_SKILLS => {
                    self.leave_out(&file, format!("there are more than {MAX_SKILLS} skills"))
                }
                None => self.leave_out(&file, "a skill or another command has its name"),
                Some(name) => self.words.skills.push(Skill {
                    name,
                    description,
                    path: file,
                    is_users,
                    is_manual,
                }),
            }
        }
    }

    /// They may be one folder further down, in groups.
    pub(super) fn skills_in(&mut self, top: &Path, is_users: bool) {
        let is_shown = |folder: &PathBuf| {
            folder.file_name().is_some_and(|name| !name.to_string_lossy().starts_with('.'))
        };
        let mut folders = self.entries(top);
        folders.retain(|folder| self.files.locate(folder).is_dir() && is_shown(folder));
        for folder in folders {
            let file_in = |folder: &PathBuf| self.entry_named(folder, "SKILL.md");
            let grouped = || self.entries(&folder).iter().filter_map(file_in).collect();
            let files = file_in(&folder).map_or_else(grouped, |file| vec![file]);
            if files.is_empty() {
                self.leave_out(&folder, "it has no SKILL.md");
            }
            for file in files {
                if let Err(why) = self.skill(&file, is_users) {
                    self.leave_out(&file, format!("this skill is not used, since {why}"));
                }
            }
        }
    }

    fn skill(&mut self, file: &Path, is_users: bool) -> Result<(), String> {
        let path = self.files.resolve(file);
        if self.words.skills.iter().any(|skill| skill.path == path) {
            return Ok(());
        } else if self.words.skills.len() == MAX_SKILLS {
            return Err(format!("there are more than {MAX_SKILLS}"));
        }
        let Some(text) = self.text(file) else { return Ok(()) };
        let mut fields = front_matter::parse(&text)?.fields;
        fields.retain(|_, value| !value.is_empty());
        let of_folder = file.parent().and_then(Path::file_name).unwrap_or_default();
        let name = fields.remove("name").unwrap_or_else(|| of_folder.to_string_lossy().into());
        let description = fields.get("description").ok_or("it has no description")?;
        let description = Vec::from_iter(description.split_whitespace()).join(" ");
        let description = start_of(&description, MAX_DESCRIPTION_BYTES).to_string();
        let is_manual = fields.get("disable-model-invocation").is_some_and(|value| value == "true");
        match self.words.skills.iter().find(|skill| skill.name == name) {
            // A copy for another agent.
            Some(first) if first.description == description => {}
            Some(first) => return Err(format!("{} has the same name", first.path.display())),
            None => self.words.skills.push(Skill { name, description, path, is_users, is_manual }),
        }
        Ok(())
    }

    pub(super) fn skill_body(&mut self, path: &Path) {
        let Some(text) = self.text(path) else { return };
        let body = front_matter::parse(&text).map_or(&*text, |document| document.body);
        let text =
            format!("[The user has named the skill in {}. Follow it:]\n{body}", path.display());
        self.words.instructions.push(InstructionFile { path: path.into(), text });
    }
}
