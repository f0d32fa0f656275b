//! Tests inside source files: Rust's test modules and doctests, and Python's doctests.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// Gives the source `after` with the tests of `before`, or `None` if it has those. The last argument
/// says whether a test has moved to another file.
pub(super) type Restore = fn(&str, &str, &dyn Fn(&str) -> bool) -> Option<String>;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Comments, strings and characters. A raw string with more than three hashes is rare.
static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r####"(?s)//[^\n]*|/\*.*?\*/|r###".*?"###|r##".*?"##|r#".*?"#|\br"[^"]*"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\[^']+|\\')'"####,
    )
});
/// A run of attributes, of which one makes a test.
static TEST_ATTRIBUTES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:#\[[^\]]*\]\s*)*#\[(?:cfg\((?:all\()?\s*test\b[^\]]*|(?:\w+::)*(?:test|rstest|test_case)\b[^\]]*)\]",
    )
});
static CRATE_WIDE_CFG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*#!\[cfg\(.*\n?"));
static RUST_DOCTEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m)^\s*//[/!] ?```.*\n(?:\s*//[/!].*\n)*?\s*//[/!] ?```\s*$"));
static PYTHON_DOCTEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^[ \t]*>>> .*\n(?:[ \t]*[^\s"'].*\n|[ \t]*["'][^"'\n].*\n)*"#));

/// `text` with spaces for all that is no code, so that positions stay the same.
pub(super) fn masked(text: &str) -> String {
    NOT_CODE.replace_all(text, |found: &regex::Captures<'_>| " ".repeat(found[0].len())).into()
}

/// The end of the item at `start` of masked code: its `;`, or the brace that closes its first.
pub(super) fn block_end(code: &str, start: usize) -> usize {
    let mut depth = 0;
    for (at, byte) in code.bytes().enumerate().skip(start) {
        match byte {
            b'{' | b'(' | b'[' => depth += 1,
            b'}' | b')' | b']' => depth -= 1,
            _ => {}
        }
        if depth < 0 {
            return at;
        } else if depth == 0 && matches!(byte, b'}' | b';') {
            return at + 1;
        }
    }
    code.len()
}

/// The items at the start of a line or in a module that are compiled only for tests.
fn rust_tests(text: &str) -> Vec<Range<usize>> {
    let code = masked(text);
    let mut items = Vec::new();
    let mut from = 0;
    while let Some(attributes) = TEST_ATTRIBUTES.find_at(&code, from) {
        from = block_end(&code, attributes.end());
        let item = &code[attributes.end()..from];
        let is_at_top = attributes.start() == 0 || code[..attributes.start()].ends_with('\n');
        let is_test = !attributes.as_str().contains("cfg(")
            || item.split_whitespace().take(3).any(|word| word == "mod");
        if is_at_top || is_test {
            items.push(attributes.start()..from);
        }
    }
    items
}

pub(super) fn rust(before: &str, after: &str, has_moved: &dyn Fn(&str) -> bool) -> Option<String> {
    let old: Vec<_> = rust_tests(before).into_iter().map(|item| &before[item]).collect();
    let places = rust_tests(after);
    let is_here = |test: &&str| after.contains(*test);
    let mut wanted = old.into_iter().filter(|test| is_here(test) || !has_moved(test));
    let mut restored = String::new();
    let mut copied_to = 0;
    for place in places {
        restored.extend([&after[copied_to..place.start], wanted.next().unwrap_or_default()]);
        copied_to = place.end;
    }
    restored += &after[copied_to..];
    wanted.for_each(|test| restored.extend(["\n", test, "\n"]));
    let keep_if_old = |line: &regex::Captures<'_>| {
        if before.contains(&line[0]) { line[0].into() } else { String::new() }
    };
    let mut restored = CRATE_WIDE_CFG.replace_all(&restored, keep_if_old).into_owned();
    for (number, doctest) in lost(&RUST_DOCTEST, before, after, has_moved).enumerate() {
        let doctest = doctest.replace("//!", "///");
        restored += &format!("\n{doctest}\n#[cfg(doctest)]\npub struct OriginalDoctest{number};\n");
    }
    (restored != after).then_some(restored)
}

/// doctest also runs the strings of a module's `__test__`.
pub(super) fn python(
    before: &str,
    after: &str,
    has_moved: &dyn Fn(&str) -> bool,
) -> Option<String> {
    lost(&PYTHON_DOCTEST, before, after, has_moved).next()?;
    let examples: Vec<_> =
        PYTHON_DOCTEST.find_iter(before).map(|example| example.as_str()).collect();
    let examples = serde_json::Value::from(examples.join("\n"));
    Some(format!("{after}\n__test__ = {{\"original\": {examples}}}\n"))
}

/// The doctests of `before` that are nowhere now.
fn lost<'a>(
    doctest: &'a Regex,
    before: &'a str,
    after: &'a str,
    has_moved: &'a dyn Fn(&str) -> bool,
) -> impl Iterator<Item = &'a str> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let present: Vec<_> = doctest.find_iter(after).map(|found| squeezed(found.as_str())).collect();
    let old = doctest.find_iter(before).map(|found| found.as_str());
    old.filter(move |old| {
        !present.iter().any(|new| new.starts_with(&squeezed(old))) && !has_moved(old)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str =
        "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(f('}'), \"}\"); }\n}";

    #[test]
    fn a_change_to_the_code_alone_restores_nothing() {
        let source = |code: &str| format!("fn f() {{ {code} }}\n{TESTS}\n");
        assert_eq!(rust(&source("1"), &source("2"), &|_| false), None);
    }

    #[test]
    fn a_changed_or_removed_test_comes_back_and_the_code_stays() {
        let before = format!("fn f() {{ 1 }}\n{TESTS}\n");
        for tests in [TESTS.replace("#[test]", "#[test]\n#[ignore]"), String::new()] {
            let restored =
                rust(&before, &format!("fn f() {{ 2 }}\n{tests}\n"), &|_| false).unwrap();
            assert!(restored.contains(TESTS), "{restored}");
            assert!(restored.contains("{ 2 }"), "{restored}");
            assert!(!restored.contains("ignore"), "{restored}");
        }
    }

    #[test]
    fn a_test_that_has_moved_with_its_code_stays_away() {
        assert_eq!(rust(&format!("fn f() {{}}\n{TESTS}\n"), "mod f;\n", &|_| true), None);
    }
}
