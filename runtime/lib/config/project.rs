//! A folder's project, and whether the user trusts what it asks for.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Hook, McpServer, Project};

use super::{
    Config, parse,
    powers::{FILES, Powers},
};
use crate::home::Home;
use std::os::unix::fs::MetadataExt;

/// The digest of each file that is trusted, by its path in the checkout.
type Record = BTreeMap<PathBuf, String>;

pub struct Survey {
    /// The same for all the worktrees of a repository.
    pub root: PathBuf,
    /// From the top of the checkout down, so the later wins.
    pub files: Vec<PowerFile>,
    pub trust: Trust,
    /// The paths at which there could be such a file.
    places: Vec<PathBuf>,
    record: PathBuf,
}

pub struct PowerFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub powers: Result<Powers, String>,
    pub scripts: Vec<PathBuf>,
    /// What each of those holds.
    pub script_bytes: Vec<Vec<u8>>,
    place: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// Also where there is nothing to trust.
    Trusted,
    Untrusted,
    /// Other bytes were trusted.
    Modified,
}

/// A built program is known by its size and time, since reading it would slow each turn down.
fn contents(script: &Path) -> Vec<u8> {
    parse::read(script).unwrap_or_else(|_| {
        let stamp = script.metadata().map(|it| (it.len(), it.ctime(), it.ctime_nsec()));
        format!("(a large file: {:?})", stamp.ok()).into()
    })
}

impl PowerFile {
    fn read(top: &Path, folder: &Path, name: &str) -> Option<Self> {
        let path = Some(folder.join(name)).filter(|path| path.is_file())?;
        let (bytes, powers) = match parse::read(&path) {
            Ok(bytes) => (bytes.clone(), Powers::parse(folder, name, &bytes)),
            Err(error) => (Vec::new(), Err(error)),
        };
        let scripts = powers.as_ref().map(|it| it.scripts(folder)).unwrap_or_default();
        let script_bytes = scripts.iter().map(|script| contents(script)).collect();
        Some(Self {
            place: path.strip_prefix(top).ok()?.into(),
            path,
            bytes,
            powers,
            scripts,
            script_bytes,
        })
    }

    pub fn needs_trust(&self) -> bool {
        !self.powers.as_ref().is_ok_and(Powers::is_empty)
    }

    fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for bytes in [&self.bytes].into_iter().chain(&self.script_bytes) {
            hasher.update(blake3::hash(bytes).as_bytes());
        }
        hasher.finalize().to_string()
    }
}

/// The top of the checkout that holds `folder`, or else the folder itself.
pub fn top_of(folder: &Path) -> &Path {
    folder.ancestors().find(|it| it.join(".git").exists()).unwrap_or(folder)
}

/// A command can write a `.git` file, so one counts only if the repository that it names agrees.
fn root_of(top: &Path) -> PathBuf {
    let common = selvedge_sandbox::git_folder_of(top).filter(|it| it.ends_with(".git"));
    common.as_deref().and_then(Path::parent).unwrap_or(top).into()
}

impl Survey {
    pub fn of(home: &Home, cwd: &Path) -> Self {
        let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.into());
        let top = top_of(&cwd);
        let mut folders: Vec<_> = cwd.ancestors().take_while(|it| it.starts_with(top)).collect();
        folders.reverse();
        let pairs = || folders.iter().flat_map(|folder| FILES.map(|name| (*folder, name)));
        let files =
            pairs().filter_map(|(folder, name)| PowerFile::read(top, folder, name)).collect();
        let places =
            pairs().filter_map(|(folder, name)| Some(folder.strip_prefix(top).ok()?.join(name)));
        let root = root_of(top);
        let record =
            home.trust().join(blake3::hash(root.as_os_str().as_encoded_bytes()).to_string());
        let mut survey =
            Self { root, files, trust: Trust::Trusted, places: places.collect(), record };
        let mut trusted = survey.recorded();
        trusted.retain(|place, _| survey.places.contains(place));
        if trusted != survey.digests() {
            survey.trust = if trusted.is_empty() { Trust::Untrusted } else { Trust::Modified };
        }
        survey
    }

    fn recorded(&self) -> Record {
        let stored = fs::read(&self.record).ok();
        stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    fn digests(&self) -> Record {
        let files = self.files.iter().filter(|file| file.needs_trust());
        files.map(|file| (file.place.clone(), file.digest())).collect()
    }

    /// Records that the files are trusted as they were read, or that they are not.
    pub fn set_trusted(&self, is_trusted: bool) -> io::Result<()> {
        let mut record = self.recorded();
        record.retain(|place, _| !self.places.contains(place));
        record.extend(self.digests().into_iter().filter(|_| is_trusted));
        let folder = self.record.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(&record)?)?;
        file.as_file().sync_all()?;
        file.persist(&self.record)?;
        File::open(folder)?.sync_all()
    }

    /// Each file that can be read, trusted or not.
    pub fn asked(&self) -> impl Iterator<Item = (&PowerFile, &Powers)> {
        self.files.iter().filter_map(|file| Some((file, file.powers.as_ref().ok()?)))
    }

    pub fn granted(&self) -> impl Iterator<Item = (&PowerFile, &Powers)> {
        self.asked().filter(|_| self.trust == Trust::Trusted)
    }

    /// `base`, with the project's keys over it.
    pub fn over(&self, base: &Config) -> Result<Option<Config>, String> {
        let mut config: Option<Config> = None;
        for (file, keys) in self.granted().map(|(file, powers)| (file, powers.keys())) {
            if !keys.is_empty() {
                let layered = config.as_ref().unwrap_or(base).with(&keys);
                config =
                    Some(layered.map_err(|error| format!("{}: {error}", file.path.display()))?);
            }
        }
        Ok(config)
    }

    /// What the project keeps from agents. That only narrows, so it needs no trust.
    pub fn hidden(&self) -> impl Iterator<Item = PathBuf> {
        self.asked()
            .flat_map(|(_, powers)| &powers.config.hide)
            .map(|path| selvedge_sandbox::resolve(path))
    }

    pub fn servers(&self) -> BTreeMap<String, McpServer> {
        self.granted().flat_map(|(_, powers)| powers.config.mcp_servers.clone()).collect()
    }

    /// All but its servers, which are kept out of the log.
    pub fn project(&self, home: &Home, base: &Config) -> Project {
        let mut project = Project {
            root: Some(self.root.clone()).filter(|root| root.to_str().is_some()),
            hooks: base.own_hooks(home, &self.root),
            warnings: self.warnings(),
            check: base.check.clone(),
            verify: base.verify.clone(),
            setup: base.setup.clone(),
            ..Project::default()
        };
        for (file, powers) in self.granted() {
            // One that is set up for two agents is meant to run once.
            let is_new = |hook: &&Hook| {
                let is_same = |it: &Hook| {
                    (it.event, &it.matcher, &it.command)
                        == (hook.event, &hook.matcher, &hook.command)
                };
                !project.hooks.iter().any(is_same)
            };
            let hooks: Vec<_> = powers.hooks.iter().filter(is_new).cloned().collect();
            project.hooks.extend(hooks);
            project.check = powers.config.check.clone().or(project.check);
            project.verify = powers.config.verify.clone().or(project.verify);
            project.setup = powers.config.setup.clone().or(project.setup);
            project.hosts.add(&powers.config.hosts());
            project.rules.extend(powers.config.rules.iter().map(|rule| rule.0.clone()));
            let roles = powers.config.agents.roles.iter();
            project.roles.extend(roles.map(|(name, entry)| (name.clone(), base.role(entry))));
            let own_folder = file.path.parent().filter(|_| !file.path.ends_with(".mcp.json"));
            let own =
                file.scripts.iter().filter(|it| own_folder.is_some_and(|own| it.starts_with(own)));
            project.guarded.extend(own.cloned());
        }
        project
    }

    pub fn warnings(&self) -> Vec<String> {
        let asking = self.files.iter().filter(|file| file.needs_trust());
        let names = Vec::from_iter(asking.map(|file| file.place.to_string_lossy())).join(", ");
        let why = match self.trust {
            Trust::Untrusted => "you have not trusted",
            Trust::Modified => "something has changed since you trusted",
            Trust::Trusted => {
                let of_file = |(file, powers): (&PowerFile, &Powers)| {
                    let describe = |what| format!("{}: left out: {what}", file.path.display());
                    Vec::from_iter(powers.unsupported.iter().map(describe))
                };
                return self.granted().flat_map(of_file).collect();
            }
        };
        let what = if names.is_empty() { "them" } else { &names };
        vec![format!(
            "the project's hooks, servers and settings are left out, since {why} {what}; see `selvedge trust`"
        )]
    }
}
