//! Where projects keep their tests, and what their runners read.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::Check;

fn pattern(alternatives: &[&str]) -> Regex {
    Regex::new(&format!("^(?:{})$", alternatives.join("|"))).expect("the patterns are valid")
}

static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"test[_-].*\.(py|sh|c|cc|cpp|rb|lua|pl|[cm]?[jt]sx?)",
        r".*[_-](test|tests|unittest|spec)\.(py|go|sh|c|cc|cpp|rs|rb|lua|exs|dart|[cm]?[jt]sx?)",
        r".*\.(test|spec|test-d|cy)\.[a-z]+",
        r"tests?\.(py|rs|c|cc|cpp|rb|[cm]?[jt]sx?)",
        r".*\.(snap|golden|bats)",
    ])
});
static JVM_TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[r"(Test[A-Z].*|.*(Test|Tests|IT|Spec|Suite))\.(java|kt|scala|groovy|cs|php)"])
});
static TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"tests|testdata|test[-_](data|d|fixtures)|testsuite|testFixtures|e2e",
        r"(unit|integration|functional|android)[-_]?[tT]ests?",
        r"__(tests|snapshots|mocks|fixtures)__",
    ])
});
static RUNNER_CONFIG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        // Python
        r"conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc",
        r"(site|user)customize\.py|[^.]+\.pth|entry_points\.txt",
        r"\.?ruff\.toml|\.flake8|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json",
        // Node
        r"(jest|vitest|ava|playwright|cypress|xo|eslint)\.(config|setup|workspace)\..*",
        r"\.(mocharc|taprc|nycrc|c8rc|eslintrc|eslintignore|xo-config|npmrc|yarnrc).*",
        r"mocha\.opts|karma\.conf\..*|setupTests\..*|jasmine\.json|bunfig\.toml",
        // Rust and Go
        r"rust-toolchain(\.toml)?|\.?clippy\.toml|nextest\.toml|go\.work|\.golangci\..*",
        // The JVM, and others
        r"mvnw|gradlew|(maven|jvm)\.config|(gradle|maven)-wrapper\..*|testng\.xml",
        r"junit-platform\.properties|phpunit\.xml.*|\.rspec",
    ])
});
static CHECK_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(run[-_]?)?(all[-_]?)?(tests?|checks?|ci|verify|lint|grade)([-_].*)?(\.(sh|bash))?",
        r"run[-_]?tests?\..*",
    ])
});
static CHECK_WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r".*(test|check|verify|lint|grade|valid).*"]));

/// A module of one of these names at the top is imported in place of the runner's.
const PYTHON_RUNNERS: [&str; 7] =
    ["pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "tox"];
const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", ".", "source", "python", "python3", "node", "ruby", "perl"];
/// The program itself, which a check may merely run.
const PROGRAMS: [&str; 6] = ["main", "app", "index", "cli", "server", "solution"];

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn is_test(path: &Path) -> bool {
    let name = name_of(path);
    let folders: Vec<_> =
        path.ancestors().skip(1).map(name_of).filter(|name| !name.is_empty()).collect();
    if folders.windows(2).any(|pair| pair == ["main", "src"]) {
        return false;
    }
    // `django/test` and `lib/spec` are products. At the top, or in `src`, such a folder is not.
    let is_ambiguous = |(depth, folder): (usize, &&str)| {
        let is_near_top = folders.get(depth + 1).is_none_or(|parent| *parent == "src");
        match *folder {
            "test" => is_near_top || !name.ends_with(".py"),
            "testing" | "spec" | "t" => depth + 1 == folders.len() && !name.ends_with(".md"),
            _ => false,
        }
    };
    TEST_NAME.is_match(name)
        || JVM_TEST_NAME.is_match(name)
        || folders.iter().any(|folder| TEST_FOLDER.is_match(folder))
        || folders.iter().enumerate().any(is_ambiguous)
}

/// Whether it is a script or a config of the check's runner, whole.
pub(super) fn is_runners(path: &Path, is_new: bool, check: &Check) -> bool {
    let name = name_of(path);
    let runs = |program: &str| check.words().any(|word| word.rsplit('/').next() == Some(program));
    RUNNER_CONFIG.is_match(name)
        || CHECK_SCRIPT.is_match(name)
        || path.parent().is_some_and(|folder| folder.ends_with(".cargo"))
        || name.starts_with("tsconfig") && runs("tsc")
        || is_run_by(check, path)
        || is_new && stands_in_for_runner(path, check)
        // make reads these before `Makefile`, and does nothing for a target that is a file.
        || is_new && runs("make") && (["GNUmakefile", "makefile"].contains(&name) || CHECK_WORD.is_match(name) && check.names(path))
}

/// Whether a command of the check is this script, and no more than that.
fn is_run_by(check: &Check, path: &Path) -> bool {
    let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
    let is_shell_script = path.extension().is_none_or(|ending| ending == "sh" || ending == "bash");
    check.commands.iter().any(|words| {
        let is_prefix = |word: &&String| {
            INTERPRETERS.contains(&word.rsplit('/').next().unwrap_or(word))
                || word.starts_with('-')
                || word.contains('=')
        };
        let rest: Vec<_> = words.iter().skip_while(is_prefix).collect();
        let is_alone = rest.len() == 1 && is_shell_script && !PROGRAMS.contains(&stem);
        rest.first().is_some_and(|script| check.is_word_for(script, path))
            && (is_alone || CHECK_WORD.is_match(stem))
    })
}

fn stands_in_for_runner(path: &Path, check: &Check) -> bool {
    let inside = path.strip_prefix(&check.workspace).unwrap_or(path);
    let inside = inside.strip_prefix("src").unwrap_or(inside);
    let module = inside.iter().next().and_then(|name| name.to_str()).unwrap_or_default();
    path.extension().is_some_and(|ending| ending == "py")
        && PYTHON_RUNNERS.contains(&module.trim_end_matches(".py"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_layouts_are_tests() {
        for path in [
            "tests/helpers.py",
            "pkg/test_io.py",
            "src/a.test.tsx",
            "test.js",
            "test/index.js",
            "server/handler_test.go",
            "server/testdata/in.json",
            "src/test/java/a/Util.java",
            "crates/a/src/tests.rs",
            "src/__snapshots__/a.snap",
        ] {
            assert!(is_test(path.as_ref()), "{path}");
        }
    }

    #[test]
    fn a_product_that_is_about_tests_is_none() {
        for path in [
            "src/click/testing.py",
            "django/test/client.py",
            "src/main/java/a/test/LoadTest.java",
            "src/latest.rs",
        ] {
            assert!(!is_test(path.as_ref()), "{path}");
        }
    }
}
