//! What tools put into a project, known by its name or by a marker in it.

use std::{ffi::OsStr, path::Path};

use crate::confinement::checkout::FolderKind;

/// Nobody commits these, so they count even where git has not been told to ignore them.
const SURE_CACHES: [&str; 5] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"];
const DEPENDENCIES: [&str; 15] = [
    "node_modules",
    "bower_components",
    "vendor",
    "deps",
    "Pods",
    "__pypackages__",
    ".venv",
    ".tox",
    ".nox",
    ".eggs",
    ".pixi",
    ".direnv",
    ".terraform",
    ".bundle",
    ".pnpm-store",
];
const CACHES: [&str; 22] = [
    "target",
    "_build",
    "obj",
    "coverage",
    "htmlcov",
    "zig-cache",
    ".cache",
    ".ccache",
    ".gradle",
    ".kotlin",
    ".next",
    ".nuxt",
    ".turbo",
    ".vite",
    ".parcel-cache",
    ".svelte-kit",
    ".angular",
    ".nx",
    ".nyc_output",
    ".dart_tool",
    ".stack-work",
    ".zig-cache",
];
const DEPENDENCY_MARKERS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const CACHE_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "CMakeCache.txt"];
const BUILT_ENDINGS: [&str; 16] = [
    ".o",
    ".a",
    ".so",
    ".d",
    ".obj",
    ".class",
    ".pyc",
    ".test",
    ".log",
    ".map",
    ".gcda",
    ".gcno",
    ".profraw",
    ".tsbuildinfo",
    ".coverage",
    "cache",
];

/// Whether the folder at `path` holds dependencies or a cache. `names` are its entries.
pub(super) fn folder_kind(path: &Path, is_ignored: bool, names: &[&OsStr]) -> Option<FolderKind> {
    let name = path.file_name()?.to_str()?;
    let has = |markers: &[&str]| markers.iter().any(|marker| names.contains(&OsStr::new(marker)));
    // Many tools write a `.gitignore` that ignores all of their folder.
    let is_ignored =
        is_ignored || has(&[".gitignore"]) && (has(&DEPENDENCY_MARKERS) || has(&CACHE_MARKERS));
    let is_gradles = || {
        let scripts = ["build.gradle", "build.gradle.kts"];
        name == "build" && scripts.iter().any(|script| path.with_file_name(script).exists())
    };
    if SURE_CACHES.contains(&name) {
        Some(FolderKind::Cache)
    } else if !is_ignored {
        None
    } else if DEPENDENCIES.contains(&name) || has(&DEPENDENCY_MARKERS) {
        Some(FolderKind::Dependencies)
    } else if CACHES.contains(&name)
        || has(&CACHE_MARKERS)
        || name.ends_with(".egg-info")
        || is_gradles()
    {
        Some(FolderKind::Cache)
    } else {
        None
    }
}

/// Whether an entry of a dependency folder is one that merely using the dependencies writes.
pub(super) fn is_cache_among_dependencies(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_named =
        SURE_CACHES.contains(&&*name) || name.starts_with('.') && CACHES.contains(&&*name);
    is_named || name.starts_with(".vite") || name == ".tmp" || name == ".lock"
}

/// Whether an ignored file is one that a build or a test run makes again.
pub(super) fn is_build_product(path: &Path, content: &[u8]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    BUILT_ENDINGS.iter().any(|ending| name.ends_with(ending)) || content.starts_with(b"\x7fELF")
}
