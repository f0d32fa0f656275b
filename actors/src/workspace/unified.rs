//! Changes as text, in git's unified format, and as a list.

use std::{fmt::Write, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use schemars::JsonSchema;
use selvedge_core::{text::abridge, types::Version};
use selvedge_sandbox::LINK_MODE;
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

pub(super) const MAX_DIFF_BYTES: usize = 1 << 20;
const MAX_WHOLE_DIFF_BYTES: usize = 4 << 20;
const MAX_COMPARED_BYTES: usize = 16 << 20;
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_NAMED: usize = 20;

/// A file that a job has changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChangedFile {
    /// From the top of the checkout, or else from the workspace.
    pub path: String,
    /// How many lines it has gained. 0 for a file that is no text.
    pub added: usize,
    /// How many it has lost.
    pub removed: usize,
    /// Whether git ignores it. A merge brings it, and a commit does not hold it.
    pub is_ignored: bool,
}

/// Two versions of a file, line by line.
struct Compared {
    hunks: String,
    added: usize,
    removed: usize,
}

fn compare(old: &[u8], new: &[u8]) -> Compared {
    let unlike_text = |words: &str| Compared { hunks: words.into(), added: 0, removed: 0 };
    if old == new {
        return unlike_text("");
    } else if old.len().max(new.len()) > MAX_COMPARED_BYTES {
        return unlike_text("Large files differ\n");
    }
    let [old, new] = [old, new].map(|bytes| encoding_rs::UTF_8.decode(bytes).0);
    if old.contains('\0') || new.contains('\0') {
        return unlike_text("Binary files differ\n");
    }
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&*old, &*new);
    let count = |tag| diff.iter_all_changes().filter(|change| change.tag() == tag).count();
    Compared {
        hunks: diff.unified_diff().to_string(),
        added: count(ChangeTag::Insert),
        removed: count(ChangeTag::Delete),
    }
}

pub(super) fn hunks(old: &[u8], new: &[u8]) -> String {
    abridge(&compare(old, new).hunks, MAX_DIFF_BYTES).into()
}

/// A name as git writes it: in quotes, with octal escapes, unless it is plain text.
fn quoted(side: &str, path: &Path) -> String {
    let is_special = |character: char| character.is_control() || "\"\\".contains(character);
    if let Some(plain) = path.to_str().filter(|name| !name.contains(is_special)) {
        return format!("{side}/{plain}");
    }
    let mut name = format!("\"{side}/");
    for byte in path.as_os_str().as_bytes() {
        match char::from(*byte) {
            character if byte.is_ascii() && !is_special(character) => name.push(character),
            _ => drop(write!(name, "\\{byte:03o}")),
        }
    }
    name + "\""
}

/// One file's part of a diff.
pub(super) fn section(
    path: &Path,
    old: Option<Version>,
    new: Option<Version>,
    hunks: &str,
) -> String {
    let mode = |file: Version| match file.mode.unwrap_or(0) {
        LINK_MODE => "120000",
        mode if mode & 0o100 == 0 => "100644",
        _ => "100755",
    };
    let modes = match (old.map(mode), new.map(mode)) {
        (None, Some(new)) => format!("new file mode {new}\n"),
        (Some(old), None) => format!("deleted file mode {old}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let side =
        |side, file: Option<Version>| file.map_or("/dev/null".into(), |_| quoted(side, path));
    let files = match hunks.starts_with('@') {
        true => format!("--- {}\n+++ {}\n", side("a", old), side("b", new)),
        false => String::new(),
    };
    format!("diff --git {} {}\n{modes}{files}{hunks}", quoted("a", path), quoted("b", path))
}

/// Some of `names`, and what holds for all of them.
pub(super) fn in_words(mut names: Vec<String>, reason: &str) -> String {
    names.sort();
    let rest = names.split_off(names.len().min(MAX_NAMED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    format!("{}{more}: {reason}", names.join(", "))
}

/// Many changes, for people. The list is whole at any size; the text may be cut, and says so.
#[derive(Default)]
pub(crate) struct RenderedDiff {
    pub unified: String,
    pub files: Vec<ChangedFile>,
    /// What the text leaves out, in words.
    pub skipped: Vec<String>,
    too_large: Vec<String>,
    ignored: Vec<String>,
    unknown: Vec<String>,
}

/// One change, with the contents before and after, if those are known.
pub(super) struct ToShow<'a> {
    pub path: &'a Path,
    pub before: Option<Version>,
    pub after: Option<Version>,
    pub contents: Option<(Vec<u8>, Vec<u8>)>,
    pub is_ignored: bool,
}

impl RenderedDiff {
    pub(super) fn add(&mut self, change: ToShow<'_>) {
        let ToShow { path, before, after, contents, is_ignored } = change;
        let name = path.display().to_string();
        let mut file = ChangedFile { path: name.clone(), is_ignored, ..ChangedFile::default() };
        if let Some(compared) = contents.map(|(old, new)| compare(&old, &new)) {
            file.added = compared.added;
            file.removed = compared.removed;
            let text = section(path, before, after, &compared.hunks);
            // An ignored file may hold keys, and a diff goes to models and into pull requests.
            if is_ignored {
                self.ignored.push(name);
            } else if self.unified.len() + text.len() > MAX_WHOLE_DIFF_BYTES {
                self.too_large.push(name);
            } else {
                self.unified += &text;
            }
        } else {
            self.unknown.push(name);
        }
        match self.files.last_mut().filter(|last| last.path == file.path) {
            Some(earlier_run) => {
                earlier_run.added += file.added;
                earlier_run.removed += file.removed;
            }
            None => self.files.push(file),
        }
    }

    /// Formats 1 and 2 kept a job's work as the text of git's diff, and no list.
    pub fn of_stored_diff(unified: String) -> Self {
        let mut files = Vec::new();
        for part in unified.split("\ndiff --git ").filter(|part| !part.is_empty()) {
            let (header, hunks) = part.split_once("\n@@").unwrap_or((part, ""));
            let names = header.lines().next().unwrap_or_default();
            let name = names
                .rsplit_once(" b/")
                .or(names.rsplit_once(" \"b/"))
                .map_or(names, |split| split.1);
            let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count();
            let path = name.trim_end_matches('"').into();
            files.push(ChangedFile {
                path,
                added: count('+'),
                removed: count('-'),
                is_ignored: false,
            });
        }
        Self { unified, files, ..Self::default() }
    }

    pub(super) fn finish(mut self) -> Self {
        let groups = [
            (&mut self.too_large, "changed, but do not fit in the diff"),
            (
                &mut self.ignored,
                "changed, and not shown since git ignores them; a merge brings them, and a commit does not",
            ),
            (&mut self.unknown, "changed, but a version to compare is not kept"),
        ];
        for (names, reason) in groups.into_iter().filter(|(names, _)| !names.is_empty()) {
            self.skipped.push(in_words(std::mem::take(names), reason));
        }
        self
    }
}
