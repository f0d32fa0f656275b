//! What a verdict is read from: a file of the check, a NUL, and that file as the agent left it.

#![no_main]

#[path = "../../../actors/src/workspace/check_files/manifests.rs"]
mod manifests;
#[path = "../../../actors/src/workspace/check_files/sources.rs"]
mod sources;

const MANIFESTS: [fn(&str, &str) -> Option<String>; 6] = [
    manifests::package_json,
    manifests::pyproject,
    manifests::cargo,
    manifests::setup_cfg,
    manifests::pom,
    manifests::gradle,
];
const SOURCES: [sources::Restore; 2] = [sources::rust, sources::python];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (before, after) = text.split_once('\0').unwrap_or((text, ""));
    for restore in MANIFESTS {
        drop(restore(before, after));
        assert_eq!(restore(before, before), None, "an unchanged file counts as changed");
    }
    for restore in SOURCES {
        drop(restore(before, after, &|_| false));
        assert_eq!(
            restore(before, before, &|_| false),
            None,
            "an unchanged test counts as changed"
        );
    }
    drop(selvedge_core::check_output::condense(text));
});
