//! Arrows point one way: a module names only those that come before it in its list.

use std::{collections::BTreeSet, fs, path::Path};

const LAYERS: [(&str, &str); 5] = [
    ("actors/core/src", "text check_output types governor tools owner"),
    (
        "actors/src",
        "sync home checkout guardrails environment picture message memo confinement agent_host model toolbox clock fleet workflow network project store ledger tree observer \
        workspace services checking operation prompting executor actor api",
    ),
    (
        "sandbox/src",
        "error sys failpoint environment paths view job output layout restrict files spool runner launcher",
    ),
    (
        "runtime/lib",
        "sync secrets tool scripted agents providers mcp home config setup fleet builder testing protocol client gate app_server listen web server",
    ),
    ("runtime/bin", "terminal daemon connect slash acp web cli"),
];

fn sources(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path.with_extension("rs")).unwrap_or_default(),
    }
}

/// The first word of each path that starts with `crate::`.
fn named_in(source: &str) -> BTreeSet<String> {
    let first_word =
        |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = BTreeSet::new();
    for rest in source.split("crate::").skip(1) {
        names.insert(first_word(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices().take_while(|_| rest.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => _ = names.insert(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    let found = named_in("use crate::{a::{x, y},\n b}; crate::c::f(z, w)");
    assert_eq!(Vec::from_iter(found), ["", "a", "b", "c"]);
}

#[test]
fn no_module_names_one_above_it() {
    for (folder, order) in LAYERS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let order: Vec<_> = order.split_whitespace().collect();
        for entry in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
            let module = entry.file_stem().unwrap().to_str().unwrap();
            if ["lib", "main"].contains(&module) {
                continue;
            }
            let rank = order.iter().position(|it| *it == module);
            let above =
                &order[rank.unwrap_or_else(|| panic!("give {entry:?} a place in LAYERS")) + 1..];
            let named = named_in(&sources(&entry));
            let upwards: Vec<_> = above.iter().filter(|it| named.contains(**it)).collect();
            assert!(upwards.is_empty(), "{entry:?} names {upwards:?}");
        }
    }
}

#[test]
fn the_core_stays_away_from_the_world() {
    let core = Path::new(env!("CARGO_MANIFEST_DIR")).join("actors/core");
    let all = fs::read_to_string(core.join("Cargo.toml")).unwrap() + &sources(&core.join("src"));
    for word in ["tokio", "ractor", "fjall", "fs::", "process::", "SystemTime", "Instant"] {
        assert!(!all.contains(word), "the core names {word}");
    }
}
