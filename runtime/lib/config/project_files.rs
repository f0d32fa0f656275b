//! A folder's project: what it asks for, and what of that is in force.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    Config,
    guards::{Guards, add_new},
    parse,
    project_config::{FILES, ProjectConfig, words_of, words_of_server},
    top::top_of,
    trust::{ConfigFile, Digests, Trust, TrustStore},
};
use crate::{
    Decision, McpServer,
    home::Home,
    policy::{Hook, Project, Rule},
};

const CODEX_RULES: &str = ".codex/rules";
const USERS_SETTINGS: &str = ".claude/settings.json";

pub struct ProjectFiles {
    /// The same for all the worktrees of a repository.
    pub root: PathBuf,
    /// As they are now. From the top of the checkout down, so the later wins.
    pub files: Vec<ConfigFile>,
    pub trust: Trust,
    /// As they were when they were trusted.
    trusted: Vec<ConfigFile>,
    /// What the user has set up for other agents, in any project.
    users: Vec<(PathBuf, Result<ProjectConfig, String>)>,
    cwd: PathBuf,
    /// The paths at which there could be such a file.
    places: Vec<PathBuf>,
    store: TrustStore,
}

/// A command can write a `.git` file, so one counts only if the repository that it names agrees.
fn root_of(top: &Path) -> PathBuf {
    let common = selvedge_sandbox::git_folder_of(top).filter(|git| git.ends_with(".git"));
    common.as_deref().and_then(Path::parent).unwrap_or(top).into()
}

fn rule_files(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder.join(CODEX_RULES)).into_iter().flatten().flatten();
    let names = entries.map(|entry| format!("{CODEX_RULES}/{}", entry.file_name().display()));
    let mut names: Vec<_> = names.filter(|name| name.ends_with(".rules")).collect();
    names.sort();
    names
}

/// The files of `folder` that may hold configuration, or that did when it was trusted.
fn names_in(folder: &Path, top: &Path, recorded: &Digests) -> Vec<String> {
    let mut names = [FILES.map(String::from).into(), rule_files(folder)].concat();
    let inside = folder.strip_prefix(top).unwrap_or(folder);
    let earlier = recorded.keys().filter_map(|place| place.strip_prefix(inside).ok()?.to_str());
    add_new(
        &mut names,
        &Vec::from_iter(earlier.filter(|name| name.starts_with(CODEX_RULES)).map(String::from)),
    );
    names
}

/// Their relative paths are from the project's top.
fn users_files(top: &Path) -> Vec<(PathBuf, Result<ProjectConfig, String>)> {
    let Some(folder) = std::env::home_dir().filter(|folder| folder != top) else {
        return Vec::new();
    };
    let read = |name: String| {
        let path = Some(folder.join(&name)).filter(|path| path.is_file())?;
        let project_config =
            parse::read(&path).and_then(|bytes| ProjectConfig::parse(top, &name, &bytes));
        Some((path, project_config))
    };
    [USERS_SETTINGS.into()].into_iter().chain(rule_files(&folder)).filter_map(read).collect()
}

impl ProjectFiles {
    pub fn of(home: &Home, cwd: &Path) -> Self {
        let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
        let top = top_of(&cwd).to_owned();
        let root = root_of(&top);
        let mut project_files = Self {
            store: TrustStore::of(home, &root),
            root,
            files: Vec::new(),
            trust: Trust::Trusted,
            trusted: Vec::new(),
            users: users_files(&top),
            cwd: cwd.clone(),
            places: Vec::new(),
        };
        let mut recorded = project_files.store.digests();
        let folders: Vec<_> = cwd.ancestors().take_while(|above| above.starts_with(&top)).collect();
        for folder in folders.into_iter().rev() {
            for name in names_in(folder, &top, &recorded) {
                project_files.take(&top, folder, &name, &recorded);
            }
        }
        recorded.retain(|place, _| project_files.places.contains(place));
        if recorded != project_files.digests() {
            project_files.trust =
                if recorded.is_empty() { Trust::Untrusted } else { Trust::Modified };
        }
        project_files
    }

    fn take(&mut self, top: &Path, folder: &Path, name: &str, recorded: &Digests) {
        let place = folder.strip_prefix(top).unwrap_or(folder).join(name);
        let file = ConfigFile::read(top, folder, name);
        if let Some(digest) = recorded.get(&place) {
            // A record may be older than the keeping of copies.
            if let Some(same) = file.as_ref().filter(|file| file.digest() == *digest) {
                drop(self.store.keep_copy(same));
            }
            let copy = self.store.copy_of(digest, top, folder, name);
            self.trusted.extend(copy.or_else(|| {
                ConfigFile::read(top, folder, name).filter(|file| file.digest() == *digest)
            }));
        }
        self.files.extend(file);
        self.places.push(place);
    }

    fn digests(&self) -> Digests {
        let files = self.files.iter().filter(|file| file.needs_trust());
        files.map(|file| (file.place.clone(), file.digest())).collect()
    }

    /// Records that the files are trusted as they were read, or that they are not.
    pub fn set_trusted(&self, is_trusted: bool) -> io::Result<()> {
        let mut digests = self.store.digests();
        digests.retain(|place, _| !self.places.contains(place));
        if is_trusted {
            self.files
                .iter()
                .filter(|file| file.needs_trust())
                .try_for_each(|file| self.store.keep_copy(file))?;
            digests.extend(self.digests());
        }
        self.store.set_digests(&digests)
    }

    /// Each file that can be read, trusted or not.
    pub fn asked(&self) -> impl Iterator<Item = (&ConfigFile, &ProjectConfig)> {
        readable(&self.files)
    }

    /// Each file that is in force.
    pub fn granted(&self) -> impl Iterator<Item = (&ConfigFile, &ProjectConfig)> {
        readable(&self.trusted)
    }

    /// `base`, with the project's keys over it.
    pub fn over(&self, base: &Config) -> Result<Option<Config>, String> {
        layered(base, self.granted())
    }

    /// Fails if the keys would not fit `base`, once they were trusted.
    pub fn check_over(&self, base: &Config) -> Result<(), String> {
        layered(base, self.asked()).map(drop)
    }

    /// What the project keeps from agents. That only narrows, so it needs no trust.
    pub fn hidden(&self) -> impl Iterator<Item = PathBuf> {
        let paths = self
            .granted()
            .chain(self.asked())
            .flat_map(|(_, project_config)| &project_config.config.hide);
        paths.map(|path| selvedge_sandbox::resolve(path))
    }

    /// What narrows an agent holds whether it is trusted or not.
    fn narrowing(&self) -> Guards {
        let mut guards = Guards::default();
        let of_project =
            self.granted().chain(self.asked()).map(|(_, project_config)| project_config);
        let of_user =
            self.users.iter().filter_map(|(_, project_config)| project_config.as_ref().ok());
        of_project
            .chain(of_user)
            .for_each(|project_config| guards.narrow_by(&project_config.guards));
        if self.unreadable_guards().next().is_some() {
            guards.rules.push(Rule::tool(Decision::Ask, "*"));
        }
        guards
    }

    /// The errors of files that seem to hold guards, and of which no trusted copy stands in.
    fn unreadable_guards(&self) -> impl Iterator<Item = &String> {
        let has_copy =
            |file: &&ConfigFile| self.trusted.iter().any(|copy| copy.place == file.place);
        let of_project = self
            .files
            .iter()
            .filter(move |file| !has_copy(file))
            .map(|file| (&file.path, &file.project_config));
        let seems_to_guard = |path: &Path| {
            String::from_utf8_lossy(&parse::read(path).unwrap_or_default()).contains("deny")
        };
        let all = of_project
            .chain(self.users.iter().map(|(path, project_config)| (path, project_config)));
        all.filter_map(move |(path, project_config)| {
            project_config.as_ref().err().filter(|_| seems_to_guard(path))
        })
    }

    pub fn servers(&self) -> BTreeMap<String, McpServer> {
        let disabled = self.narrowing().disabled_servers;
        let mut servers = BTreeMap::new();
        for (file, project_config) in self.granted() {
            for (name, server) in &project_config.config.mcp_servers {
                let is_disabled = file.path.ends_with(".mcp.json") && disabled.contains(name);
                if !is_disabled && !file.has_changed_script(server) {
                    servers.insert(name.clone(), server.clone());
                }
            }
        }
        servers
    }

    /// The guard hooks of the user's own settings for Claude Code.
    pub fn users_hooks(&self) -> Vec<Hook> {
        let mut hooks = Vec::new();
        for (path, project_config) in &self.users {
            let guards = project_config
                .iter()
                .flat_map(|project_config| &project_config.hooks)
                .filter(|hook| hook.event.is_guard());
            hooks.extend(guards.map(|hook| Hook {
                source: path.clone(),
                is_sandboxed: true,
                ..hook.clone()
            }));
        }
        hooks
    }

    /// All but its servers, which are kept out of the log.
    pub fn project(&self, home: &Home, base: &Config) -> Project {
        let mut project = Project {
            root: Some(self.root.clone()).filter(|root| root.to_str().is_some()),
            hooks: [base.own_hooks(home, &self.root), self.users_hooks()].concat(),
            warnings: self.warnings(),
            check: base.check.clone(),
            verify: base.verify.clone(),
            setup: base.setup.clone(),
            ..Project::default()
        };
        project.guarded = project
            .hooks
            .iter()
            .flat_map(words_of)
            .filter_map(|word| users_script(&word, home))
            .collect();
        for (file, project_config) in self.granted() {
            self.grant(file, project_config, base, &mut project);
        }
        self.narrowing().add_to(&mut project, &self.cwd);
        // Nothing else keeps a command from lifting these.
        let narrows = |project_config: &ProjectConfig| {
            project_config.guards.narrows() || !project_config.config.hide.is_empty()
        };
        let has_copy = |file: &ConfigFile| self.trusted.iter().any(|copy| copy.bytes == file.bytes);
        let unkept = self
            .asked()
            .filter(|(file, project_config)| narrows(project_config) && !has_copy(file));
        project.guarded.extend(unkept.map(|(file, _)| file.path.clone()));
        project
    }

    fn grant(
        &self,
        file: &ConfigFile,
        project_config: &ProjectConfig,
        base: &Config,
        project: &mut Project,
    ) {
        for hook in &project_config.hooks {
            // One that is set up for two agents is meant to run once.
            let key = |hook: &Hook| {
                (hook.event, hook.matcher.clone(), hook.command.clone(), hook.condition.clone())
            };
            if !project.hooks.iter().any(|known| key(known) == key(hook)) {
                project.hooks.push(self.store.pinned(hook, file));
            }
        }
        let config = &project_config.config;
        project.check = config.check.clone().or(project.check.take());
        project.verify = config.verify.clone().or(project.verify.take());
        project.setup = config.setup.clone().or(project.setup.take());
        project.hosts.add(&config.hosts());
        add_new(&mut project.hosts.allow, &project_config.guards.hosts.allow);
        add_new(&mut project.rules, &project_config.guards.rules);
        project.roles.extend(
            config.agents.roles.iter().map(|(name, entry)| (name.clone(), base.role(entry))),
        );

        // What runs outside the sandbox must not change between the look at its bytes and its start.
        let unconfined_hooks =
            project_config.hooks.iter().filter(|hook| !hook.is_sandboxed).flat_map(words_of);
        let unconfined: Vec<_> =
            unconfined_hooks.chain(config.mcp_servers.values().flat_map(words_of_server)).collect();
        add_new(
            &mut project.guarded,
            file.scripts_in(&unconfined).into_iter().map(|(script, _)| script),
        );
        let own_folder = file.path.parent().filter(|_| !file.path.ends_with(".mcp.json"));
        add_new(
            &mut project.guarded,
            file.scripts
                .iter()
                .filter(|script| own_folder.is_some_and(|own| script.starts_with(own))),
        );
    }

    pub fn warnings(&self) -> Vec<String> {
        let asking = self.files.iter().filter(|file| file.needs_trust());
        let names = Vec::from_iter(asking.map(|file| file.place.to_string_lossy())).join(", ");
        let what = if names.is_empty() { "them" } else { &names };
        let mut warnings = match self.trust {
            Trust::Trusted => Vec::new(),
            Trust::Untrusted => vec![format!(
                "the project's hooks, servers and settings are left out, since you have not trusted {what}; see `selvedge trust`"
            )],
            Trust::Modified => vec![format!(
                "something has changed since you trusted {what}. What you trusted stays in force, but for a server whose script has changed; see `selvedge trust`"
            )],
        };
        for (file, project_config) in self.granted() {
            warnings.extend(
                project_config
                    .unsupported
                    .iter()
                    .map(|what| format!("{}: left out: {what}", file.path.display())),
            );
        }
        warnings.extend(
            self.unreadable_guards()
                .map(|error| format!("each call is asked about until this is fixed: {error}")),
        );
        warnings
    }
}

fn readable(files: &[ConfigFile]) -> impl Iterator<Item = (&ConfigFile, &ProjectConfig)> {
    files.iter().filter_map(|file| Some((file, file.project_config.as_ref().ok()?)))
}

fn layered<'a>(
    base: &Config,
    files: impl Iterator<Item = (&'a ConfigFile, &'a ProjectConfig)>,
) -> Result<Option<Config>, String> {
    let mut config: Option<Config> = None;
    for (file, project_config) in files {
        let keys = project_config.keys();
        if !keys.is_empty() {
            let layered = config.as_ref().unwrap_or(base).with(&keys);
            config = Some(layered.map_err(|error| format!("{}: {error}", file.path.display()))?);
        }
    }
    Ok(config)
}

/// A script in the user's home folder that a word of their own hook names. The hook must be able to read it.
fn users_script(word: &str, home: &Home) -> Option<PathBuf> {
    let folder = std::env::home_dir()?;
    let rest = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start));
    let path = rest.map_or(word.into(), |rest| folder.join(rest));
    let path = Some(path).filter(|path| path.starts_with(&folder))?.canonicalize().ok()?;
    (super::project_config::is_script(&path) && !path.starts_with(&home.0)).then_some(path)
}
