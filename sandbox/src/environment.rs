use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

const SECRET_ENDINGS: [&str; 11] = [
    "KEY",
    "KEYS",
    "SECRET",
    "SECRETS",
    "TOKEN",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "SSHPASS",
    "CREDENTIAL",
    "CREDENTIALS",
];
/// These tell only at the end of a longer name.
const SECRET_SUFFIXES: [&str; 5] = ["_PASS", "_PWD", "_PW", "_AUTH", "_COOKIE"];

/// Caches that only save time.
const BUILD_CACHES: [&str; 9] = [
    "XDG_CACHE_HOME",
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
const DOWNLOAD_CACHES: [&str; 6] =
    ["CARGO_HOME", "PRE_COMMIT_HOME", "PNPM_HOME", "GOPATH", "GOMODCACHE", "GRADLE_USER_HOME"];
/// What tools install under `~/.cache`, and would not find once that is moved.
const INSTALLED: [(&str, &str); 7] = [
    ("PRE_COMMIT_HOME", "pre-commit"),
    ("COREPACK_HOME", "node/corepack"),
    ("CYPRESS_CACHE_FOLDER", "Cypress"),
    ("HF_HOME", "huggingface"),
    ("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"),
    ("POETRY_VIRTUALENVS_PATH", "pypoetry/virtualenvs"),
    ("TORCH_HOME", "torch"),
];

/// Whether a variable of this name is likely to hold a credential.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let telling =
        |word: &str| word == "PAT" || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let has_suffix = SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    (has_suffix || name.split('_').any(telling)) && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Whether a text has a credential inside: in a URL, a connection string, a header or a config file.
pub fn holds_secret(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let has_login = |after_scheme: &str| {
        let authority = after_scheme.split(['/', ' ', '\n']).next().unwrap_or_default();
        // A long name with no password is a token.
        authority
            .rsplit_once('@')
            .is_some_and(|(login, _)| login.contains(':') || login.len() >= 20)
    };
    let is_assigned = |word: &str| {
        let mut rests = text
            .match_indices(word)
            .map(|(at, _)| text[at + word.len()..].trim_start_matches([' ', '"']));
        rests.any(|rest| rest.starts_with(['=', ':', '>']))
    };
    let words = [
        "password",
        "passphrase",
        "pwd",
        "token",
        "secret",
        "_auth",
        "authorization",
        "accountkey",
        "api_key",
        "apikey",
    ];
    text.split("://").skip(1).any(has_login) || words.into_iter().any(is_assigned)
}

/// Moves tools' caches into `cache`. The user's own stay read-only, since what is planted there
/// would later run outside the sandbox.
pub fn move_caches(env: &mut BTreeMap<String, String>, cache: &Path, can_download: bool) {
    let users = |name: &str, usual: &str| {
        env.get(name).map(PathBuf::from).or_else(|| Some(Path::new(env.get("HOME")?).join(usual)))
    };
    if let Some(theirs) = users("CARGO_HOME", ".cargo").filter(|_| can_download) {
        share_cargo_config(&theirs, &cache.join("cargo_home"));
    }
    // Maven fills a repository of its own, and still reads the user's.
    let maven = env.get("HOME").filter(|_| can_download).map(|home| {
        format!(
            " -Dmaven.repo.local={} -Dmaven.repo.local.tail={home}/.m2/repository",
            cache.join("maven").display()
        )
    });
    if let Some(theirs) = users("XDG_CACHE_HOME", ".cache") {
        for (name, path) in INSTALLED.map(|(name, folder)| (name, theirs.join(folder))) {
            if path.exists() {
                env.entry(name.into()).or_insert(path.to_string_lossy().into());
            }
        }
    }
    if let Some(options) = maven.filter(|options| options.split(' ').count() == 3) {
        *env.entry("MAVEN_OPTS".into()).or_default() += &options;
    }
    for name in BUILD_CACHES.iter().chain(DOWNLOAD_CACHES.iter().filter(|_| can_download)) {
        // npm reads its variables in any letter case.
        env.retain(|other, _| !other.eq_ignore_ascii_case(name));
        env.insert(name.to_string(), cache.join(name.to_lowercase()).to_string_lossy().into());
    }
}

/// Cargo keeps its mirrors and proxies in the folder that also holds its downloads.
fn share_cargo_config(theirs: &Path, ours: &Path) {
    if fs::create_dir(ours).is_ok() {
        drop(symlink(theirs.join("config.toml"), ours.join("config.toml")));
    }
}
