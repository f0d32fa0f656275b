//! As much of git's config files as the guards need.
//!
//! This does not parse what a command wrote. It keeps the lines that are plainly harmless, so no
//! oddity of the format can slip one past it.

use std::path::Path;

use super::read_small;

/// What `git init`, `clone`, `remote add` and their like write.
const HARMLESS: [(&str, &[&str]); 8] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
            "precomposeunicode",
            "autocrlf",
            "eol",
            "sparsecheckout",
            "sparsecheckoutcone",
        ],
    ),
    ("user", &["name", "email"]),
    ("remote", &["url", "pushurl", "fetch", "tagopt", "mirror", "promisor", "partialclonefilter"]),
    ("branch", &["remote", "merge", "rebase"]),
    ("submodule", &["url", "active"]),
    ("extensions", &["objectformat", "refstorage", "partialclone", "worktreeconfig"]),
    ("init", &["defaultbranch"]),
    ("commit", &["gpgsign"]),
];

fn value_of<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let after_header = line.trim().strip_prefix('[').and_then(|rest| Some(rest.split_once(']')?.1));
    let (name, value) = after_header.unwrap_or(line).split_once('=')?;
    let value = value.split(['#', ';']).next()?.trim().trim_matches('"');
    Some(value).filter(|value| !value.is_empty() && name.trim().eq_ignore_ascii_case(key))
}

/// The values of `key`, in whichever section, in a file that the user wrote.
pub(super) fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| value_of(line, key))
}

pub(super) fn includes(text: &str) -> Vec<&str> {
    let mut paths = Vec::new();
    let mut in_include = false;
    for line in text.lines() {
        if let Some(header) = line.trim_start_matches(['\u{feff}', ' ', '\t']).strip_prefix('[') {
            in_include = header.to_lowercase().starts_with("include");
        }
        paths.extend(value_of(line, "path").filter(|_| in_include));
    }
    paths
}

/// The name in `[name]` or `[name "subsection"]`, if the line is just that.
fn section_of(line: &str) -> Option<&str> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let name = match inside.strip_suffix('"') {
        Some(rest) => rest.split_once(" \"").filter(|(_, sub)| !sub.contains('"'))?.0,
        None => inside,
    };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(name)
}

/// The lines that cannot name a program, and whether those are all.
pub(super) fn harmless_part(text: &str, of_submodule: bool) -> (String, bool) {
    let mut kept = String::new();
    let mut is_whole = true;
    let mut section = String::new();
    for written in text.lines() {
        let line = written.trim_ascii().to_ascii_lowercase();
        let is_plain = !line.contains(|c: char| c == '\\' || c.is_control() && c != '\t');
        let key = line.split('=').next().unwrap_or_default().trim_ascii();
        let is_listed = HARMLESS.iter().any(|(name, keys)| *name == section && keys.contains(&key));
        let is_own_tree = of_submodule && section == "core" && key == "worktree";
        let header = section_of(&line).filter(|_| is_plain);
        if line.starts_with('[') {
            section = header.unwrap_or_default().into();
        }
        let is_empty = line.is_empty() || line.starts_with(['#', ';']);
        if is_plain && (is_empty || header.is_some() || is_listed || is_own_tree) {
            kept.extend([written, "\n"]);
        } else {
            is_whole = false;
        }
    }
    (kept, is_whole)
}

pub(super) fn is_of_submodule(file: &Path) -> bool {
    file.ancestors().any(|folder| folder.ends_with(".git/modules"))
}

pub(super) fn is_harmless(file: &Path) -> bool {
    let is_absent = file.symlink_metadata().is_err();
    let text = read_small(file).filter(|_| !file.is_symlink());
    is_absent || text.is_some_and(|text| harmless_part(&text, is_of_submodule(file)).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_is_kept_whole_and_no_spelling_of_a_program_is() {
        let clone = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://example.com/a\n";
        assert_eq!(harmless_part(clone, false), (clone.into(), true));
        for planted in [
            "[core]\nfsmonitor = evil",
            "[core] fsmonitor = evil",
            "[CORE]\r\n\tFsMonitor=evil\r\n",
            "[core]pager=evil;[user]",
            "[filter \"a\"]\nclean = evil",
            "[remote \"a\"] uploadpack = evil #\"]",
            "[remote \"a\\\"]\nurl = \"] uploadpack = evil",
            "[user]\nname = a\\\n[core]\neditor = evil",
            "[alias]\nurl = !evil",
            "[remote \"a\"]\n[alias.x]\nurl = !evil",
            "[include]\npath = evil",
            "[core]\nworktree = /evil",
        ] {
            let (kept, is_whole) = harmless_part(planted, false);
            assert!(!is_whole && !kept.contains("evil"), "{planted:?} left {kept:?}");
        }
    }
}
