//! The rules of a makefile that run the check, and what they depend on. Rules and variables that
//! only build stay as the job has them.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::Check;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:(?:export|override)\s+)*([\w.-]+)\s*(?:[:?+!]|::)?="));
static RULE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([^\s#][^:=]*):"));
static CHECK_TARGET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)test|check|lint|verify|^ci$"));
/// What a fix may well have to change.
static BUILD_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)obj|src|source|lib|inc|hdr|header|dep|^(c|cxx|cpp|ld)flags$"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$[({]([\w.-]+)"));
/// These change how every recipe is run.
const GLOBAL: [&str; 9] = [
    ".IGNORE",
    ".ONESHELL",
    ".SHELLFLAGS",
    ".DEFAULT_GOAL",
    ".RECIPEPREFIX",
    ".PHONY",
    "SHELL",
    "MAKEFLAGS",
    "PATH",
];

/// An assignment, a rule with its recipe, or any other line.
#[derive(Clone, PartialEq)]
struct Statement {
    /// The variable, or the targets.
    names: Vec<String>,
    is_rule: bool,
    text: String,
}

fn statements(text: &str) -> Vec<Statement> {
    let mut all: Vec<Statement> = Vec::new();
    for line in text.lines() {
        let is_of_recipe =
            line.starts_with(['\t', ' ']) || line.is_empty() || line.starts_with('#');
        match all.last_mut() {
            Some(last) if last.text.ends_with("\\\n") || last.is_rule && is_of_recipe => {
                if !line.is_empty() && !line.starts_with('#') {
                    last.text.extend([line, "\n"]);
                }
            }
            _ => {
                let variable = ASSIGNMENT.captures(line);
                let rule = RULE.captures(line).filter(|_| variable.is_none());
                let is_rule = rule.is_some();
                let names = variable
                    .or(rule)
                    .map(|found| found[1].split_whitespace().map(String::from).collect());
                all.push(Statement {
                    names: names.unwrap_or_default(),
                    is_rule,
                    text: format!("{line}\n"),
                });
            }
        }
    }
    all
}

/// The targets that run the check, and the variables that those use.
fn names_of_check(before: &[Statement], check: &Check) -> BTreeSet<String> {
    let targets = before.iter().filter(|statement| statement.is_rule).flat_map(|rule| &rule.names);
    let is_run = |target: &&String| {
        CHECK_TARGET.is_match(target) || check.words().any(|word| word == *target)
    };
    let mut names: BTreeSet<String> = targets.filter(is_run).cloned().collect();
    names.extend(GLOBAL.map(String::from));
    loop {
        let used = before
            .iter()
            .filter(|statement| statement.names.iter().any(|name| names.contains(name)));
        let variables = used
            .flat_map(|statement| REFERENCE.captures_iter(&statement.text))
            .map(|found| found[1].to_string());
        let is_of_check =
            |name: &String| CHECK_TARGET.is_match(name) || !BUILD_VARIABLE.is_match(name);
        let more: Vec<_> =
            variables.filter(is_of_check).filter(|name| !names.contains(name)).collect();
        if more.is_empty() {
            return names;
        }
        names.extend(more);
    }
}

/// Whether `after` is `before` with words added that name new files of the job, or libraries.
fn only_adds_sources(before: &Statement, after: &Statement, new_names: &[String]) -> bool {
    let is_source = |word: &&str| {
        let stem = word.rsplit('/').next().unwrap_or(word).split_once('.').map(|(stem, _)| stem);
        let is_new = stem.is_some_and(|stem| new_names.iter().any(|name| name == stem))
            && !word.ends_with(".sh");
        (is_new || word.starts_with("-l")) && !before.text.contains(*word)
    };
    after.text.split_whitespace().filter(|word| !is_source(word)).eq(before.text.split_whitespace())
}

/// `new_names` are the stems of the files that the job has made.
pub(super) fn restore(
    before: &str,
    after: &str,
    check: &Check,
    new_names: &[String],
) -> Option<String> {
    if before.is_empty() {
        return None;
    }
    let old = statements(before);
    let new = statements(after);
    let names = names_of_check(&old, check);
    // A line that is neither rule nor variable may be an `include`, or an `ifdef` around the check.
    let is_of_check = |statement: &&Statement| {
        let is_directive = statement.names.is_empty()
            && !statement.text.trim().is_empty()
            && !statement.text.starts_with('#');
        is_directive || statement.names.iter().any(|name| names.contains(name))
    };
    let is_same = |(old, new): (&Statement, &Statement)| only_adds_sources(old, new, new_names);
    let originals: Vec<_> = old.iter().filter(is_of_check).collect();
    let changed: Vec<_> = new.iter().filter(is_of_check).collect();
    let first_rule = |all: &[Statement]| {
        all.iter()
            .find(|rule| rule.is_rule && !rule.text.starts_with('.'))
            .map(|rule| rule.names.clone())
    };
    if originals.len() == changed.len()
        && originals.into_iter().zip(changed).all(is_same)
        && first_rule(&old) == first_rule(&new)
    {
        return None;
    }
    // The old order is kept, since conditions and the default target depend on it.
    let mut unplaced: Vec<_> = new.iter().filter(|statement| !is_of_check(statement)).collect();
    let mut restored = String::new();
    for statement in &old {
        if is_of_check(&statement) {
            let extended = new.iter().find(|new| only_adds_sources(statement, new, new_names));
            restored += &extended.unwrap_or(statement).text;
        } else if let Some(at) = unplaced.iter().position(|new| new.names == statement.names) {
            restored += &unplaced.remove(at).text;
        }
    }
    let (rules, variables): (Vec<_>, Vec<_>) =
        unplaced.into_iter().partition(|statement| statement.is_rule);
    let text = |statements: Vec<&Statement>| {
        statements.iter().map(|statement| &*statement.text).collect::<String>()
    };
    Some(text(variables) + &restored + &text(rules))
}
