//! What a verdict is read from: a file of the check, a NUL, and that file as the agent left it.

#![no_main]

#[path = "../../../actors/src/workspace/check_files/manifests.rs"]
mod manifests;
#[path = "../../../actors/src/workspace/check_files/sources.rs"]
mod sources;

type Restore = fn(&str, &str) -> Option<String>;

const RESTORERS: [Restore; 8] = [
    manifests::package_json,
    manifests::pyproject,
    manifests::cargo,
    manifests::setup_cfg,
    manifests::pom,
    manifests::gradle,
    |before, after| sources::rust(before, after, &|_| false),
    |before, after| sources::python(before, after, &|_| false),
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (before, after) = text.split_once('\0').unwrap_or((text, ""));
    for restore in RESTORERS {
        drop(restore(before, after));
        assert_eq!(restore(before, before), None, "an unchanged file counts as changed");
    }
    drop(selvedge_core::check_output::condense(text));
});
