//! The settings of a check inside a manifest. Each function gives `after` with those as they are in
//! `before`, or `None` if they are the same. Dependencies stay as the job has them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::sources::{block_end, masked};

const PACKAGE_JSON: [&str; 12] = [
    "jest",
    "mocha",
    "ava",
    "tap",
    "nyc",
    "c8",
    "xo",
    "vitest",
    "jasmine",
    "eslintConfig",
    "eslintIgnore",
    "standard",
];
const PYPROJECT: [&str; 11] = [
    "tool.pytest",
    "tool.coverage",
    "tool.tox",
    "tool.mypy",
    "tool.ruff",
    "tool.pyright",
    "tool.pylint",
    "tool.poe",
    "tool.pdm.scripts",
    "tool.hatch.envs",
    "project.entry-points.pytest11",
];
const CARGO: [&str; 12] = [
    "test",
    "lints",
    "profile.test",
    "profile.dev",
    "package.autotests",
    "package.autolib",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "workspace.lints",
    "workspace.exclude",
    "workspace.default-members",
];
/// Lists that may grow, and must not shrink.
const CARGO_LISTS: [&str; 2] = ["workspace.members", "features.default"];
const CARGO_BIN: [&str; 2] = ["test", "harness"];
const SETUP_CFG: [&str; 7] =
    ["tool:pytest", "coverage:", "mypy", "flake8", "tox:", "testenv", "aliases"];

fn get<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(value, |value, name| value.get(name))
}

fn set(value: &mut Value, key: &str, new: Option<&Value>) {
    let (first, rest) =
        key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest)));
    let Value::Object(fields) = value else { return };
    match (rest, new) {
        (None, Some(new)) => drop(fields.insert(first.into(), new.clone())),
        (None, None) => drop(fields.shift_remove(first)),
        (Some(_), None) if !fields.contains_key(first) => {}
        (Some(rest), _) => set(fields.entry(first).or_insert(serde_json::json!({})), rest, new),
    }
}

fn restore_keys(before: &Value, after: &mut Value, keys: &[&str]) {
    for key in keys {
        set(after, key, get(before, key));
    }
}

/// A manifest that no longer parses fails its check by itself.
pub(super) fn package_json(before: &str, after: &str) -> Option<String> {
    let before: Value = serde_json::from_str(before).ok()?;
    let after: Value = serde_json::from_str(after).unwrap_or_else(|_| serde_json::json!({}));
    let mut restored = after.clone();
    restore_keys(&before, &mut restored, &PACKAGE_JSON);
    // What `npm init` writes is no runner to be held to.
    let is_real =
        |script: &Value| script.as_str().is_some_and(|text| !text.contains("no test specified"));
    let old_scripts =
        before["scripts"].as_object().into_iter().flatten().filter(|(_, script)| is_real(script));
    for (name, script) in old_scripts {
        if !restored["scripts"].is_object() {
            restored["scripts"] = serde_json::json!({});
        }
        restored["scripts"][name] = script.clone();
        for hook in [format!("pre{name}"), format!("post{name}")] {
            if before["scripts"].get(&hook).is_none() {
                restored["scripts"].as_object_mut()?.shift_remove(&hook);
            }
        }
    }
    (restored != after).then(|| format!("{restored:#}\n"))
}

fn restore_toml(before: &str, after: &str, restore: impl Fn(&Value, &mut Value)) -> Option<String> {
    let before: Value = toml::from_str(before).ok()?;
    let after: Value = toml::from_str(after).ok()?;
    let mut restored = after.clone();
    restore(&before, &mut restored);
    if restored == after {
        return None;
    }
    toml::to_string(&restored).ok()
}

pub(super) fn pyproject(before: &str, after: &str) -> Option<String> {
    restore_toml(before, after, |before, after| restore_keys(before, after, &PYPROJECT))
}

pub(super) fn cargo(before: &str, after: &str) -> Option<String> {
    // A new crate brings its own tests.
    if before.is_empty() {
        return None;
    }
    restore_toml(before, after, |before, after| {
        restore_keys(before, after, &CARGO);
        for key in CARGO_LISTS {
            let list = |manifest| {
                get(manifest, key).and_then(Value::as_array).cloned().unwrap_or_default()
            };
            let mut entries = list(after);
            let lost: Vec<_> =
                list(before).into_iter().filter(|entry| !entries.contains(entry)).collect();
            if !lost.is_empty() {
                entries.extend(lost);
                set(after, key, Some(&entries.into()));
            }
        }
        for bin in after.get_mut("bin").and_then(Value::as_array_mut).into_iter().flatten() {
            let mut earlier = before["bin"].as_array().into_iter().flatten();
            let earlier = earlier.find(|earlier| earlier["name"] == bin["name"]);
            restore_keys(earlier.unwrap_or(&Value::Null), bin, &CARGO_BIN);
        }
    })
}

pub(super) fn setup_cfg(before: &str, after: &str) -> Option<String> {
    let split = |text: &str| {
        let mut of_check = String::new();
        let mut others = String::new();
        let mut is_of_check = false;
        for line in text.lines() {
            if let Some(section) = line.strip_prefix('[') {
                is_of_check = SETUP_CFG.iter().any(|start| section.starts_with(start));
            }
            if is_of_check { &mut of_check } else { &mut others }.extend([line, "\n"]);
        }
        (of_check, others)
    };
    let (original, _) = split(before);
    let (changed, others) = split(after);
    (original.trim() != changed.trim()).then(|| others + &original)
}

/// Takes the parts of `text` that `find` finds out of it. Returns the rest, and those.
fn take_out(text: &str, find: impl Fn(&str) -> Vec<std::ops::Range<usize>>) -> (String, String) {
    let mut rest = String::new();
    let mut taken = String::new();
    let mut copied_to = 0;
    for range in find(text) {
        rest += &text[copied_to..range.start];
        taken.extend([&text[range.clone()], "\n"]);
        copied_to = range.end;
    }
    (rest + &text[copied_to..], taken)
}

fn is_same_but_for_spaces(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

/// A build script can skip tests in too many ways to list. So all of it is put back but its dependencies.
pub(super) fn pom(before: &str, after: &str) -> Option<String> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let tags = [
            "build",
            "profiles",
            "reporting",
            "dependencyManagement",
            "dependencies",
            "repositories",
            "properties",
        ];
        Regex::new(&tags.map(|tag| format!("(?s:<{tag}>.*?</{tag}>)")).join("|"))
            .expect("the pattern is valid")
    });
    static TEST_PROPERTY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"(?i)<[\w.-]*(test|skip|surefire|failsafe|groups|argline)[\w.-]*>[^<]*</[\w.-]+>",
        )
        .expect("the pattern is valid")
    });
    let is_jobs = |part: &regex::Match<'_>| {
        ["<dependenc", "<repositories", "<properties"]
            .iter()
            .any(|tag| part.as_str().starts_with(tag))
    };
    let jobs_parts =
        |text: &str| PARTS.find_iter(text).filter(is_jobs).map(|part| part.range()).collect();
    let test_properties =
        |text: &str| TEST_PROPERTY.find_iter(text).map(|found| found.range()).collect();
    let (original, old_parts) = take_out(before, jobs_parts);
    let (changed, parts) = take_out(after, jobs_parts);
    let (_, old_properties) = take_out(&old_parts, test_properties);
    let (mut parts, properties) = take_out(&parts, test_properties);
    if is_same_but_for_spaces(&original, &changed)
        && is_same_but_for_spaces(&old_properties, &properties)
    {
        return None;
    }
    if !parts.contains("<properties>") {
        parts += "<properties></properties>\n";
    }
    let parts = parts.replacen("</properties>", &format!("{old_properties}</properties>"), 1);
    let (start, end) = original.rsplit_once("</project>")?;
    Some(format!("{start}{parts}</project>{end}"))
}

pub(super) fn gradle(before: &str, after: &str) -> Option<String> {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(dependencies|repositories)\s*\{").expect("the pattern is valid")
    });
    let jobs_parts = |text: &str| {
        let code = masked(text);
        START.find_iter(&code).map(|start| start.start()..block_end(&code, start.start())).collect()
    };
    let (original, _) = take_out(before, jobs_parts);
    let (changed, parts) = take_out(after, jobs_parts);
    (!before.is_empty() && !is_same_but_for_spaces(&original, &changed))
        .then(|| original + "\n" + &parts)
}
