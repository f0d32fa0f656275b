//! Which of a job's changes are changes to its check, and what the files are without them.
//!
//! Tests, and the scripts and config of their runners, are put back whole. Of a file that also holds
//! other things, such as a manifest or a Rust source, only the part that is the check's is put back.

mod layouts;
mod make;
mod manifests;
mod sources;

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{
    transaction::Content,
    walk::{Tracked, Walk},
    work::{JobWork, WorkFile},
};

/// What the user has said of the check.
#[derive(Clone, Default)]
pub(crate) struct CheckRules {
    pub checks: Vec<String>,
    /// From the workspace.
    pub may_change: Vec<PathBuf>,
    /// What the check said before the work.
    pub said_before: String,
}

/// The same, for paths from the top of the work.
pub(super) struct Check {
    /// The words of the scripts, command by command.
    commands: Vec<Vec<String>>,
    workspace: PathBuf,
    may_change: Vec<PathBuf>,
    /// Whether it failed for want of tests, so that new ones are the task.
    wants_tests: bool,
}

/// A file as the check had it. `None` is no file.
pub(crate) struct Restored {
    pub path: PathBuf,
    pub(super) content: Option<Content>,
}

fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::CurDir => {}
            std::path::Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

impl CheckRules {
    /// `workspace` is from the top of the work.
    pub(super) fn from(&self, workspace: &Path) -> Check {
        const WANTS_TESTS: [&str; 7] = [
            "no tests ran",
            "no tests found",
            "no test files",
            "no test specified",
            "required test coverage",
            "coverage threshold",
            "does not meet",
        ];
        let commands = self.checks.iter().flat_map(|check| check.split(['\n', ';', '&']));
        let words = |command: &str| {
            let words = command
                .split(|character: char| character.is_whitespace() || "'\"()".contains(character));
            words.filter(|word| !word.is_empty()).map(String::from).collect()
        };
        let said = self.said_before.to_lowercase();
        Check {
            commands: commands.map(words).collect(),
            workspace: workspace.into(),
            may_change: self
                .may_change
                .iter()
                .map(|path| normalised(&workspace.join(path)))
                .collect(),
            wants_tests: WANTS_TESTS.iter().any(|words| said.contains(words)),
        }
    }
}

impl Check {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().flatten().map(String::as_str)
    }

    /// Whether `word` is `path`, from the workspace or from a folder that the script goes to.
    fn is_word_for(&self, word: &str, path: &Path) -> bool {
        let named = normalised(Path::new(word.split("::").next().unwrap_or(word)));
        let goes_elsewhere = self.words().any(|word| word == "cd");
        normalised(&self.workspace.join(word.split("::").next().unwrap_or(word))) == path
            || goes_elsewhere && named.file_name().is_some() && path.ends_with(named)
    }

    fn names(&self, path: &Path) -> bool {
        self.words().any(|word| self.is_word_for(word, path))
    }
}

/// Whether the files at `root` have a test that `work` has not made.
pub(super) fn has_other_tests(root: &Path, work: &JobWork) -> bool {
    let is_new =
        |path: &Path| work.files.iter().any(|file| file.path == path && file.before.is_none());
    let walk = Walk { root, skipped: &[], tracked: &Tracked::default(), lists_all_ignored: false };
    let is_old_test = |path: &Path| layouts::is_test(path) && !is_new(path);
    let had_tests =
        work.files.iter().any(|file| file.before.is_some() && layouts::is_test(&file.path));
    had_tests
        || walk.run().map_or(true, |tree| tree.files.iter().any(|file| is_old_test(&file.path)))
}

pub(super) fn restore(
    work: &JobWork,
    check: &Check,
    has_other_tests: impl Fn() -> bool,
) -> io::Result<Vec<Restored>> {
    let has_other_tests = std::cell::LazyCell::new(has_other_tests);
    let mut restored = Vec::new();
    for file in work.files.iter().filter(|file| !file.is_built()) {
        let path = &file.path;
        if check.may_change.iter().any(|allowed| path.starts_with(allowed)) {
            continue;
        }
        let is_new = file.before.is_none();
        // A new test can end the run early, or patch the others. It stays only where the check needs it.
        let is_whole = if layouts::is_runners(path, is_new, check) {
            !is_new || !check.names(path)
        } else if layouts::is_test(path) {
            !is_new || !(check.wants_tests || check.names(path) || !*has_other_tests)
        } else {
            restored.extend(restore_part(work, file, check));
            continue;
        };
        if is_whole {
            let content = work.content(file.before).map_err(|error| {
                io::Error::other(format!("{} cannot be put back: {error}", path.display()))
            })?;
            restored.push(Restored { path: path.clone(), content });
        }
    }
    Ok(restored)
}

fn text_of(content: Option<Content>) -> String {
    content.map(|content| encoding_rs::UTF_8.decode(&content.bytes).0.into()).unwrap_or_default()
}

fn restore_part(work: &JobWork, file: &WorkFile, check: &Check) -> Option<Restored> {
    let name = file.path.file_name()?.to_str()?;
    let restorer = Restorer::of(name)?;
    let before = text_of(work.content(file.before).ok()?);
    let after = text_of(work.content(file.after).ok()?);
    let text = match restorer {
        // A project that is new has no runner to be held to.
        Restorer::Manifest(_) | Restorer::Make if file.before.is_none() && check.wants_tests => {
            None
        }
        Restorer::Manifest(restore) => restore(&before, &after),
        Restorer::Make => make::restore(&before, &after, check, &new_names(work)),
        Restorer::Source(_) if file.before.is_none() => None,
        Restorer::Source(restore) => {
            restore(&before, &after, &|test| is_elsewhere(work, file, test))
        }
    }?;
    let content = match file.after {
        None => work.content(file.before).ok()?,
        Some(after) => Some(Content {
            bytes: text.into_bytes(),
            mode: after.mode.filter(|mode| *mode <= 0o7777),
        }),
    };
    Some(Restored { path: file.path.clone(), content })
}

/// Whether the job has moved this test, as it was, to another source.
fn is_elsewhere(work: &JobWork, from: &WorkFile, test: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let test = squeezed(test);
    let others = work
        .files
        .iter()
        .filter(|file| file.path != from.path && file.path.extension() == from.path.extension());
    others
        .into_iter()
        .any(|file| squeezed(&text_of(work.content(file.after).ok().flatten())).contains(&test))
}

/// The stems of the files that the job has made.
fn new_names(work: &JobWork) -> Vec<String> {
    let new = work.files.iter().filter(|file| file.before.is_none());
    new.filter_map(|file| Some(file.path.file_stem()?.to_str()?.into())).collect()
}

/// Each gives the file with the check's part as it was, or `None` if that part has not changed.
enum Restorer {
    Manifest(fn(&str, &str) -> Option<String>),
    Make,
    Source(sources::Restore),
}

impl Restorer {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "package.json" => Self::Manifest(manifests::package_json),
            "pyproject.toml" => Self::Manifest(manifests::pyproject),
            "Cargo.toml" => Self::Manifest(manifests::cargo),
            "setup.cfg" => Self::Manifest(manifests::setup_cfg),
            "pom.xml" => Self::Manifest(manifests::pom),
            "build.gradle" | "build.gradle.kts" => Self::Manifest(manifests::gradle),
            "Makefile" | "makefile" | "GNUmakefile" | "justfile" | "Justfile" => Self::Make,
            _ if name.ends_with(".mk") => Self::Make,
            _ if name.ends_with(".rs") => Self::Source(sources::rust),
            _ if name.ends_with(".py") => Self::Source(sources::python),
            _ => return None,
        })
    }
}
