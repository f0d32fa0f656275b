//! What a model is told of a failed check: the failures, without what passed and what is repeated.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use crate::text::{abridge, start_of};

const MAX_BYTES: usize = 6 << 10;
const MAX_LINE_BYTES: usize = 400;
/// Shorter output is given as it is.
const SHORT_BYTES: usize = 1500;
const LAST_LINES: usize = 12;
const LINES_AROUND_A_FAILURE: usize = 3;

static PROGRESS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"^(\S+ )?[.sxXFE·]+( +\[ *[0-9]+%\])?$",
        r"(\.\.\. (ok|ignored|skipped.*)| PASSED.*| SKIPPED.*)$",
        r"^\s*(ok\s|PASS\b|--- PASS|=== (RUN|PAUSE|CONT)|# Subtest|[✓✔√] )",
        r"^\s*(Compiling|Checking|Downloading|Downloaded|Fresh|Collecting) ",
        r"^\[INFO\]",
    ];
    Regex::new(&patterns.join("|")).ok()
});
static FAILURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)^E |fail|error|panic|assert|exception|expected|not ok|[✗✘✖×]").ok()
});

fn is_match(pattern: &Option<Regex>, line: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(line))
}

/// `output`, in at most 6 KiB. `None` if it is short enough as it is.
pub fn condense(output: &str) -> Option<String> {
    if output.len() <= SHORT_BYTES {
        return None;
    }
    let mut seen = HashSet::new();
    let mut lines: Vec<_> =
        output.lines().map(|line| start_of(line.trim_end(), MAX_LINE_BYTES)).collect();
    let summary = lines.split_off(lines.len().saturating_sub(LAST_LINES));
    // The frames that many tracebacks share are shown once.
    lines.retain(|line| !line.is_empty() && !is_match(&PROGRESS, line) && seen.insert(*line));
    if lines.iter().map(|line| line.len() + 1).sum::<usize>() > MAX_BYTES {
        lines = near_failures(&lines);
    }
    lines.extend(summary.into_iter().filter(|line| !is_match(&PROGRESS, line)));
    Some(abridge(&lines.join("\n"), MAX_BYTES).into())
}

/// All of `lines`, if none names a failure.
fn near_failures<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let failures: Vec<_> = lines.iter().map(|line| is_match(&FAILURE, line)).collect();
    let is_near = |at: &usize| {
        let around = at.saturating_sub(LINES_AROUND_A_FAILURE)
            ..(at + LINES_AROUND_A_FAILURE + 1).min(lines.len());
        failures[around].contains(&true)
    };
    let near: Vec<_> = (0..lines.len()).filter(is_near).map(|at| lines[at]).collect();
    if near.is_empty() { lines.into() } else { near }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_among_thousands_of_passes_is_kept() {
        let passes = |from: u32| {
            (from..from + 2000).map(|n| format!("test t{n} ... ok\n")).collect::<String>()
        };
        let output = format!("{}assertion failed: 2 == 3\n{}1 failed", passes(0), passes(2000));
        assert_eq!(condense(&output).unwrap(), "assertion failed: 2 == 3\n1 failed");
    }

    #[test]
    fn a_traceback_that_is_repeated_is_shown_once() {
        let traceback =
            |n| format!("___ test_{n} ___\n  File \"core.py\", line 7\nE   KeyError: 'width'\n");
        let output = format!(
            "{} [ 50%]\n{}{}",
            ".".repeat(70),
            (0..100).map(traceback).collect::<String>(),
            "\n".repeat(12)
        );
        let condensed = condense(&output).unwrap();
        assert_eq!(condensed.matches("KeyError").count(), 1);
        assert!(condensed.contains("test_99"));
        assert!(!condensed.contains("50%"));
    }
}
