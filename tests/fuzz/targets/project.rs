//! The files of a project that nobody has trusted yet: skills, roles, settings, hooks and servers.

#![no_main]

#[path = "../../../actors/src/project/front_matter.rs"]
mod front_matter;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = format!("---\n{}", String::from_utf8_lossy(bytes));
    if let Ok(document) = front_matter::parse(&text) {
        assert!(text.contains(document.body) && document.fields.len() <= text.len());
    }
    selvedge::fuzzing::read_project_file(bytes);
});
