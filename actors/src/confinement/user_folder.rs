//! The user's home folder is closed. This says what work needs of it all the same.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use selvedge_sandbox::{Policy, holds_secret};

/// Programs, libraries and downloads, and the instructions that other agents keep for any project.
const TOOLCHAINS: &str = ".rustup .cargo/bin .cargo/registry .cargo/git .cargo/env \
    .pyenv .conda/envs .conda/pkgs miniconda3 anaconda3 miniforge3 mambaforge micromamba .mamba .pixi .rye .virtualenvs \
    .nvm .fnm .volta .nodenv .bun/bin .bun/install .deno .npm-global .yarn/bin .yarn/berry/cache .pnpm-store \
    .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks .sdkman .jdks .ivy2/cache Android/Sdk \
    go/bin go/pkg sdk .rbenv .rvm .gem/ruby .dotnet .nuget/packages .asdf .ghcup .stack/programs .opam .juliaup \
    .julia/packages .julia/artifacts .pub-cache/hosted .nix-profile .linuxbrew \
    bin .local/bin .local/lib .local/include .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools \
    .local/share/mise .local/share/fnm .local/share/pnpm .local/share/virtualenvs .local/share/gem .local/share/fonts \
    .local/state/mise .cache/ms-playwright .cache/puppeteer .cache/Cypress .cache/node .cache/pypoetry/virtualenvs \
    .cache/huggingface/hub .cache/torch .cache/pre-commit \
    .agents/skills .claude/skills .codex/skills .claude/agents .claude/commands .claude/hooks .claude/rules .claude/CLAUDE.md";
/// Each of these is open unless it holds a secret, as the address of a private registry may.
const CONFIG: &str = ".gitconfig .config/git/config .config/git/ignore .config/git/attributes .editorconfig \
    .cargo/config.toml .npmrc .yarnrc .yarnrc.yml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .condarc \
    .m2/settings.xml .m2/toolchains.xml .gradle/gradle.properties .config/go/env .tool-versions .config/mise/config.toml";
/// Each names a toolchain, or the certificates that it needs.
const VARIABLES: &str = "VIRTUAL_ENV CONDA_PREFIX MAMBA_ROOT_PREFIX PYENV_ROOT RUSTUP_HOME NVM_DIR JAVA_HOME GOROOT \
    GOMODCACHE ANDROID_HOME DOTNET_ROOT PNPM_HOME PLAYWRIGHT_BROWSERS_PATH SSL_CERT_FILE NODE_EXTRA_CA_CERTS \
    REQUESTS_CA_BUNDLE CURL_CA_BUNDLE";
/// The keys of git's config that name another file of it.
const GIT_KEYS: [&str; 5] = ["path", "excludesfile", "attributesfile", "hookspath", "template"];
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Hides `folder` in `policy`, but for what commands with these `variables` need.
pub(super) fn close(folder: &Path, variables: &BTreeMap<String, String>, policy: &mut Policy) {
    let Ok(real) = folder.canonicalize() else { return };
    let is_granted =
        policy.projects.iter().chain(&policy.readable).any(|path| real.starts_with(path));
    if is_granted || real.parent().is_none() {
        return;
    }
    let toolchains = TOOLCHAINS.split_whitespace().map(|name| real.join(name));
    let inside = |path: PathBuf| {
        let rest = path.strip_prefix(folder).or(path.strip_prefix(&real)).ok()?;
        rest.iter().next().map(|_| real.join(rest))
    };
    let named = named_by(variables).into_iter().filter_map(inside);
    let mut needed: Vec<_> = toolchains
        .chain(named)
        .chain(harmless_config(&real))
        .filter(|path| path.exists())
        .collect();
    needed.sort();
    needed.dedup();
    for path in needed {
        let Ok(target) = path.canonicalize() else { continue };
        let is_secret = policy.hidden.iter().any(|hidden| target.starts_with(hidden));
        if is_secret || real.starts_with(&target) {
            continue;
        }
        let mut open = policy.projects.iter().chain(&policy.readable);
        if target.starts_with(&real) && !open.any(|outer| target.starts_with(outer)) {
            policy.readable.push(target.clone());
        }
        if target != path {
            policy.links.push((path, target));
        }
    }
    // First, since what it covers then needs no mount.
    policy.hidden.insert(0, real);
}

fn named_by(variables: &BTreeMap<String, String>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = VARIABLES
        .split_whitespace()
        .filter_map(|name| variables.get(name))
        .map(PathBuf::from)
        .collect();
    for programs in variables.get("PATH").iter().flat_map(|path| path.split(':')).map(Path::new) {
        paths.push(programs.into());
        // Their libraries, and not all that is beside them: that may be another project.
        if programs.ends_with("bin") {
            paths.extend(
                ["lib", "lib64", "libexec", "include", "pyvenv.cfg"]
                    .map(|name| programs.with_file_name(name)),
            );
        }
    }
    paths
}

fn harmless_config(folder: &Path) -> Vec<PathBuf> {
    let mut waiting: Vec<_> = CONFIG.split_whitespace().map(|name| folder.join(name)).collect();
    let mut harmless = Vec::new();
    while let Some(path) = waiting.pop() {
        let Ok(found) = path.metadata() else { continue };
        if harmless.contains(&path) || found.len() > MAX_CONFIG_BYTES {
            continue;
        }
        let text = if found.is_file() {
            fs::read_to_string(&path).unwrap_or_default()
        } else {
            String::new()
        };
        if holds_secret(&text) {
            continue;
        }
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let value = Path::new(value.trim().trim_matches('"'));
            if GIT_KEYS.contains(&key.trim().to_lowercase().as_str())
                && !value.iter().any(|part| part == "..")
            {
                waiting.push(
                    value
                        .strip_prefix("~")
                        .map_or(path.with_file_name(value), |rest| folder.join(rest)),
                );
            }
        }
        harmless.push(path);
    }
    harmless
}
