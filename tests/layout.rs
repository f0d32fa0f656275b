//! Arrows point one way: a module names only those that come before it in its list, and no files
//! import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

const LAYERS: [(&str, &str); 5] = [
    ("actors/core/src", "text check_output types governor tools owner"),
    (
        "actors/src",
        "sync home clock confinement host workflow project store accounting observer workspace services prompt executor actor api",
    ),
    (
        "sandbox/src",
        "error sys failpoint environment paths view run_spec output layout restrict files spool runner kept_runners launcher",
    ),
    (
        "runtime/lib",
        "secrets tool scripted agents providers mcp home config setup fleet builder testing protocol client auth app_server listen web server cli fuzzing",
    ),
    ("runtime/lib/cli", "daemon connect ui commands"),
];
const CRATES: [&str; 7] = [
    "actors/core/src",
    "actors/src",
    "runtime/lib",
    "sandbox/src",
    "sandbox/policy/src",
    "sandbox/proxy/src",
    "storage/src",
];

/// A module or an item, from the root of its crate.
type Name = Vec<String>;

struct SourceFile {
    path: PathBuf,
    /// Without comments and tests.
    code: String,
    /// What it imports or names by a path.
    names: Vec<Name>,
}

struct Crate(BTreeMap<Name, SourceFile>);

fn words_of(code: &str) -> Vec<&str> {
    let is_of_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut words = Vec::new();
    let mut rest = code.trim_start();
    while let Some(first) = rest.chars().next() {
        let length = match rest.find(|character| !is_of_word(character)) {
            _ if rest.starts_with("::") => 2,
            Some(0) => first.len_utf8(),
            end => end.unwrap_or(rest.len()),
        };
        words.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    words
}

/// Reads a path such as `a::{b, c::d}` from the start of `words`, and returns the rest.
fn read_paths<'a>(
    mut words: &'a [&'a str],
    mut path: Name,
    found: &mut Vec<Name>,
) -> &'a [&'a str] {
    loop {
        match words {
            ["{", ..] => {
                while let [_, next, ..] = words
                    && words[0] != "}"
                {
                    words = if *next == "}" {
                        &words[1..]
                    } else {
                        read_paths(&words[1..], path.clone(), found)
                    };
                }
                return &words[1..];
            }
            [word, "::", rest @ ..] => {
                path.push(word.to_string());
                words = rest;
            }
            [word, "as", _, rest @ ..] | [word, rest @ ..] => {
                path.extend((*word != "self").then(|| word.to_string()));
                found.push(path);
                return rest;
            }
            [] => return words,
        }
    }
}

/// The paths in `code` that lead into its own crate, given that it is the module `own`.
fn names_in(code: &str, own: &Name) -> Vec<Name> {
    let words = words_of(code);
    let mut paths = Vec::new();
    let mut rest = &words[..];
    while let [first, more @ ..] = rest {
        let is_path = ["crate", "super", "self"].contains(first) && more.first() == Some(&"::");
        rest = if is_path { read_paths(rest, Name::new(), &mut paths) } else { more };
    }
    let from_root = |path: Name| {
        let mut name = own.clone();
        for word in path {
            match word.as_str() {
                "crate" => name.clear(),
                "super" => drop(name.pop()),
                "self" => {}
                _ => name.push(word),
            }
        }
        name
    };
    paths.into_iter().map(from_root).collect()
}

impl Crate {
    fn read(folder: &str) -> Self {
        let mut all = Self(BTreeMap::new());
        all.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), Name::new());
        all
    }

    fn add(&mut self, folder: &Path, parent: Name) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap().to_string();
            let mut module = parent.clone();
            module.extend((stem != "mod" && stem != "lib").then(|| stem.clone()));
            if path.is_dir() {
                self.add(&path, module);
            } else if path.extension().is_some_and(|ending| ending == "rs") && stem != "tests" {
                let source = fs::read_to_string(&path).unwrap();
                let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
                let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
                let code = lines.collect::<Vec<_>>().join("\n");
                let names = names_in(&code, &module);
                self.0.insert(module, SourceFile { path, code, names });
            }
        }
    }

    /// The module whose file defines `name`, wherever that is exported again.
    fn home_of(&self, name: &[String]) -> Option<&Name> {
        let depth = (0..=name.len()).rfind(|depth| self.0.contains_key(&name[..*depth]))?;
        let (module, file) = self.0.get_key_value(&name[..depth])?;
        let Some(item) = name.get(depth) else { return Some(module) };
        let defines = |file: &SourceFile, start: &str| {
            let kinds = ["struct", "enum", "trait", "type", "fn", "const", "static"];
            let top_level = file.code.lines().filter(|line| {
                line.starts_with(start) && line.contains(item.as_str()) && !line.starts_with(' ')
            });
            top_level.map(words_of).any(|words| {
                words.windows(2).any(|pair| kinds.contains(&pair[0]) && pair[1] == item)
            })
        };
        if defines(file, "") {
            return Some(module);
        }
        if let Some(import) = file
            .names
            .iter()
            .find(|import| import.last() == Some(item) && import[..] != name[..=depth])
        {
            return self.home_of(import);
        }
        // The root also exports what other crates define.
        let mut parts =
            self.0.iter().filter(|(part, _)| !module.is_empty() && part.starts_with(module));
        parts.find(|(_, file)| defines(file, "pub")).map(|(part, _)| part)
    }

    /// A folder's `mod.rs` may name its own parts: together they are one module.
    fn imports(&self) -> BTreeMap<&Name, BTreeSet<&Name>> {
        let mut imports = BTreeMap::new();
        for (module, file) in &self.0 {
            let homes = file.names.iter().filter_map(|name| self.home_of(name));
            imports.insert(module, homes.filter(|home| !home.starts_with(module)).collect());
        }
        imports
    }
}

/// For each file that is in a circle, the shortest one that starts with it and has no earlier file.
fn circles<Module: Ord + Copy>(imports: &BTreeMap<Module, BTreeSet<Module>>) -> Vec<Vec<Module>> {
    let circle_from = |start: Module| {
        let mut ways = std::collections::VecDeque::from([vec![start]]);
        let mut seen = BTreeSet::new();
        while let Some(way) = ways.pop_front() {
            for next in &imports[way.last()?] {
                if *next == start {
                    return Some(way);
                } else if *next > start && seen.insert(*next) {
                    ways.push_back([&way[..], &[*next]].concat());
                }
            }
        }
        None
    };
    imports.keys().copied().filter_map(circle_from).collect()
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    let own = vec!["m".to_string(), "n".to_string()];
    let found = names_in("use crate::{a::{x, y as z},\n b::{self},}; super::c::f(z, self.w)", &own);
    assert_eq!(
        Vec::from_iter(found.iter().map(|name| name.join("/"))),
        ["a/x", "a/y", "b", "m/c/f"]
    );
}

#[test]
fn a_circle_is_found() {
    let imports =
        BTreeMap::from([(1, [2].into()), (2, [3, 4].into()), (3, [1].into()), (4, [].into())]);
    assert_eq!(circles(&imports), [[1, 2, 3]]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut found = String::new();
    for folder in CRATES {
        for circle in circles(&Crate::read(folder).imports()) {
            let files = Vec::from_iter(circle.iter().map(|module| module.join("/")));
            found += &format!("{folder}: {}\n", files.join(" -> "));
        }
    }
    assert!(found.is_empty(), "{found}");
}

#[test]
fn no_module_names_one_above_it() {
    for (folder, order) in LAYERS {
        let root = CRATES.into_iter().find(|root| folder.starts_with(root)).unwrap();
        let above: Name = folder[root.len()..].split('/').skip(1).map(Into::into).collect();
        let order = Vec::from_iter(order.split_whitespace());
        let all = Crate::read(root);
        let rank = |name: &Name| {
            let layer = name.strip_prefix(&above[..])?.first()?;
            Some(
                order
                    .iter()
                    .position(|known| known == layer)
                    .unwrap_or_else(|| panic!("give {layer} a place in LAYERS")),
            )
        };
        for (module, file) in all.0.iter().filter(|(module, _)| rank(module).is_some()) {
            for home in file.names.iter().filter_map(|name| all.home_of(name)) {
                assert!(rank(home) <= rank(module), "{} names {home:?}", file.path.display());
            }
        }
    }
}

#[test]
fn the_core_stays_away_from_the_world() {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("actors/core/Cargo.toml");
    let mut all = fs::read_to_string(manifest).unwrap();
    all.extend(Crate::read("actors/core/src").0.into_values().map(|file| file.code));
    for word in ["tokio", "ractor", "fjall", "fs::", "process::", "SystemTime", "Instant"] {
        assert!(!all.contains(word), "the core names {word}");
    }
}
