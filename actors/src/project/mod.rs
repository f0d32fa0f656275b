//! A project's instructions, skills and roles. They are always used, and so are read under
//! the thread's confinement.

mod front_matter;
mod instructions;
mod roles;
mod skills;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use selvedge_core::{
    text::start_of,
    types::{InstructionFile, Role, SandboxMode},
};
use selvedge_sandbox::Files;
pub use skills::Skill;
pub(crate) use skills::with_arguments;

use crate::confinement::Confinement;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_USED_BYTES: usize = 64 << 10;

/// What a folder has to say to an agent.
#[derive(Debug, Default)]
pub struct ProjectInstructions {
    /// Its instruction files, the most general first.
    pub instructions: Vec<InstructionFile>,
    /// Its skills.
    pub skills: Vec<Skill>,
    /// Its roles for sub-agents.
    pub roles: BTreeMap<String, Role>,
    /// Each file that is left out, or a part of it, with the reason.
    pub left_out: Vec<(PathBuf, String)>,
}

impl ProjectInstructions {
    /// What is left out, for the user.
    pub fn warnings(&self) -> Vec<String> {
        self.left_out.iter().map(|(path, why)| format!("{}: {why}", path.display())).collect()
    }
}

struct Reader<'a> {
    files: &'a Files,
    user_home: Option<PathBuf>,
    words: ProjectInstructions,
}

impl Reader<'_> {
    fn leave_out(&mut self, path: &Path, why: impl Into<String>) {
        self.words.left_out.push((path.into(), why.into()));
    }

    /// `None`, with a warning, if it cannot be read.
    fn text(&mut self, path: &Path) -> Option<String> {
        let bytes = match self.files.read(&self.files.resolve(path), MAX_FILE_BYTES) {
            Ok(Some((bytes, _))) => bytes,
            failure => {
                let cause =
                    failure.map_or_else(|error| error.to_string(), |_| "it is not there".into());
                self.leave_out(path, format!("not read, since {cause}"));
                return None;
            }
        };
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            self.leave_out(path, "some characters are lost; save it as UTF-8");
        }
        if text.len() > MAX_USED_BYTES {
            self.leave_out(path, format!("only its first {MAX_USED_BYTES} bytes are used"));
        }
        Some(start_of(text.replace("\r\n", "\n").trim(), MAX_USED_BYTES).into())
    }
}

/// Says where the runtime finds what commands see at a path.
type Locate<'a> = &'a dyn Fn(&Path) -> PathBuf;

/// The entry of `folder` that has this name, in any letter case.
fn entry_named(locate: Locate<'_>, folder: &Path, name: &str) -> Option<PathBuf> {
    let (stem, ending) = name.rsplit_once('.')?;
    let title = format!("{}{}.{ending}", &stem[..1], stem[1..].to_lowercase());
    let spellings = [name.into(), name.to_lowercase(), title, name.to_uppercase()];
    let real = locate(folder);
    let found = spellings.iter().find(|name| real.join(name).symlink_metadata().is_ok())?;
    Some(folder.join(found))
}

impl Reader<'_> {
    fn entry_named(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        entry_named(&|path| self.files.locate(path), folder, name)
    }

    /// The Markdown files in `folder`, up to four folders deep, but for those that are about the others.
    fn markdown_beneath(&self, folder: &Path) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut level = vec![folder.to_owned()];
        for _ in 0..4 {
            level = level.iter().flat_map(|entry| self.entries(entry)).collect();
            let is_markdown = |file: &&PathBuf| {
                file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md"))
            };
            files.extend(
                level
                    .iter()
                    .filter(is_markdown)
                    .filter(|file| !file.ends_with("README.md"))
                    .cloned(),
            );
        }
        files
    }

    /// In the order of their names.
    fn entries(&self, folder: &Path) -> Vec<PathBuf> {
        let listed = std::fs::read_dir(self.files.locate(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<_> = listed.map(|entry| folder.join(entry.file_name())).collect();
        paths.sort();
        paths
    }
}

/// From the top of the outermost repository down to the workspace.
fn folders(confinement: &Confinement) -> Vec<PathBuf> {
    let worktrees = confinement.home.worktrees();
    let above = confinement.settings.cwd.ancestors().take_while(|folder| *folder != worktrees);
    let mut folders: Vec<PathBuf> = above.map(Into::into).collect();
    let top = folders
        .iter()
        .rposition(|folder| selvedge_sandbox::is_repository_top(&confinement.real(folder)));
    folders.truncate(top.unwrap_or(0) + 1);
    folders.reverse();
    folders
}

async fn reading(
    confinement: &Confinement,
    sandbox: SandboxMode,
    words: ProjectInstructions,
    read: impl FnOnce(&mut Reader<'_>) + Send + 'static,
) -> ProjectInstructions {
    let work = move |files: &Files| {
        let mut reader = Reader { files, user_home: std::env::home_dir(), words };
        read(&mut reader);
        reader.words
    };
    confinement.files(sandbox, work).await.unwrap_or_else(|error| {
        let left_out = vec![(confinement.settings.cwd.clone(), format!("not read: {error}"))];
        ProjectInstructions { left_out, ..ProjectInstructions::default() }
    })
}

pub(crate) async fn read(confinement: &Confinement) -> ProjectInstructions {
    let home = confinement.home.0.clone();
    let mut words = ProjectInstructions::default();
    let locate = |path: &Path| confinement.real(path);
    // The user's own file, in a folder that commands can neither read nor write.
    if instructions::has_any(&locate, &home) {
        let read = move |reader: &mut Reader<'_>| reader.instructions_of(&home);
        words = reading(confinement, SandboxMode::DangerFullAccess, words, read).await;
    }
    let folders = folders(confinement);
    let guardrails = &confinement.guardrails;
    let innermost_first = || folders.iter().rev();
    let mut skill_folders: Vec<_> =
        innermost_first().flat_map(|place| skills::folders_in(place)).collect();
    let of_project = skill_folders.len();
    skill_folders.push(confinement.home.skills());
    skill_folders.extend(guardrails.user_folder.iter().flat_map(|home| skills::folders_in(home)));
    let above_roles = innermost_first().chain(&guardrails.user_folder);
    let role_folders: Vec<_> = above_roles.map(|place| place.join(roles::FOLDER)).collect();
    let of_user = guardrails.user_folder.clone();
    let claudes: Vec<_> =
        innermost_first().chain(&of_user).map(|folder| folder.join(".claude")).collect();
    let has_words = folders.iter().any(|folder| instructions::has_any(&locate, folder))
        || skill_folders
            .iter()
            .chain(&claudes)
            .any(|folder| locate(folder).symlink_metadata().is_ok());
    if !has_words {
        return words;
    }
    let read = move |reader: &mut Reader<'_>| {
        for folder in of_user.iter() {
            reader.users_instructions(folder);
        }
        for folder in &folders {
            reader.instructions_of(folder);
            reader.rules_of(folder);
        }
        for (at, folder) in skill_folders.iter().enumerate() {
            reader.skills_in(folder, at >= of_project);
        }
        for folder in folders.iter().rev().chain(&of_user) {
            reader.commands_in(&folder.join(skills::COMMANDS), Some(folder) == of_user.as_ref());
        }
        for folder in role_folders.iter() {
            reader.roles_in(folder);
        }
    };
    reading(confinement, SandboxMode::ReadOnly, words, read).await
}

/// The instructions of the folders between the workspace and `paths`, but for those that are `given`.
pub(crate) async fn beneath(
    confinement: &Confinement,
    paths: &[PathBuf],
    given: &[PathBuf],
) -> ProjectInstructions {
    let cwd = &confinement.settings.cwd;
    let is_beneath = |folder: &&Path| folder.starts_with(cwd) && folder != cwd;
    let between = paths.iter().flat_map(|path| path.ancestors().take_while(is_beneath));
    let mut folders: Vec<PathBuf> = between.map(Into::into).collect();
    folders.sort();
    folders.dedup();
    folders.retain(|folder| instructions::has_new(&|path| confinement.real(path), folder, given));
    if folders.is_empty() {
        return ProjectInstructions::default();
    }
    let read = move |reader: &mut Reader<'_>| {
        folders.iter().for_each(|place| reader.instructions_of(place))
    };
    reading(confinement, SandboxMode::ReadOnly, ProjectInstructions::default(), read).await
}

pub(crate) async fn skill_body(confinement: &Confinement, path: PathBuf) -> ProjectInstructions {
    let read = move |reader: &mut Reader<'_>| reader.skill_body(&path);
    reading(confinement, SandboxMode::ReadOnly, ProjectInstructions::default(), read).await
}
