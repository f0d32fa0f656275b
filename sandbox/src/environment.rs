use std::{env, fs, os::unix::fs::symlink, path::Path};

const SECRET_ENDINGS: [&str; 8] =
    ["KEY", "KEYS", "SECRET", "SECRETS", "TOKEN", "PASSWORD", "PASSWD", "CREDENTIALS"];

/// Caches that only save time.
const BUILD_CACHES: [&str; 8] = [
    "PIP_CACHE_DIR",
    "UV_CACHE_DIR",
    "npm_config_cache",
    "YARN_CACHE_FOLDER",
    "GOCACHE",
    "CCACHE_DIR",
    "ZIG_GLOBAL_CACHE_DIR",
    "POETRY_CACHE_DIR",
];
/// Stores of downloads. With no network the user's own, read-only, are the only useful ones.
const DOWNLOAD_CACHES: [&str; 4] =
    ["CARGO_HOME", "GOMODCACHE", "GRADLE_USER_HOME", "XDG_CACHE_HOME"];

/// Whether a variable of this name is likely to hold a credential.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let telling =
        |word: &str| word == "PAT" || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    name.split('_').any(telling) && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Variables that move tools' caches into `cache`. The user's own stay read-only, since what is
/// planted there would later run outside the sandbox.
pub fn cache_variables(cache: &Path, network: bool) -> Vec<(String, String)> {
    if network {
        share_cargo_config(&cache.join("cargo_home"));
    }
    let names = BUILD_CACHES.iter().chain(DOWNLOAD_CACHES.iter().filter(|_| network));
    names
        .map(|name| (name.to_string(), cache.join(name.to_lowercase()).to_string_lossy().into()))
        .collect()
}

/// Cargo keeps its mirrors and proxies in the folder that also holds its downloads.
fn share_cargo_config(ours: &Path) {
    let theirs = env::var_os("CARGO_HOME")
        .map(Into::into)
        .or(env::home_dir().map(|home| home.join(".cargo")));
    if let (Some(theirs), Ok(())) = (theirs, fs::create_dir(ours)) {
        drop(symlink(theirs.join("config.toml"), ours.join("config.toml")));
    }
}
