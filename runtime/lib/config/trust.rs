//! What the user has trusted. It is kept as those very bytes, which stay in force whatever becomes of the files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::{
    parse,
    project_config::{ProjectConfig, path_named, words_of, words_of_server},
};
use crate::{McpServer, home::Home, policy::Hook};

/// In a folder of copies. The scripts are beside it, at their own paths.
const OWN_COPY: &str = ".trusted";
/// Lists those paths.
const SCRIPT_LIST: &str = ".scripts";

#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// Also where there is nothing to trust.
    Trusted,
    Untrusted,
    /// Other bytes were trusted.
    Modified,
}

/// One of a project's configuration files.
pub struct ConfigFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub project_config: Result<ProjectConfig, String>,
    pub scripts: Vec<PathBuf>,
    /// What each of those holds.
    pub script_bytes: Vec<Vec<u8>>,
    /// The folder that it speaks for.
    pub(super) folder: PathBuf,
    /// Its path from the top of the checkout.
    pub(super) place: PathBuf,
}

/// The digest of each trusted file of one project, by its place.
pub(super) type Digests = BTreeMap<PathBuf, String>;

pub(super) struct TrustStore {
    record: PathBuf,
    /// Has a folder for each digest.
    copies: PathBuf,
}

/// A built program is known by its size and time, since reading it would slow each turn down.
fn contents(script: &Path) -> Vec<u8> {
    parse::read(script).unwrap_or_else(|_| {
        let stamp = script.metadata().map(|file| (file.len(), file.ctime(), file.ctime_nsec()));
        format!("(a large file: {:?})", stamp.ok()).into()
    })
}

impl ConfigFile {
    pub(super) fn read(top: &Path, folder: &Path, name: &str) -> Option<Self> {
        let path = Some(folder.join(name)).filter(|path| path.is_file())?;
        let (bytes, project_config) = match parse::read(&path) {
            Ok(bytes) => (bytes.clone(), ProjectConfig::parse(folder, name, &bytes)),
            Err(error) => (Vec::new(), Err(error)),
        };
        let scripts = project_config
            .as_ref()
            .map(|project_config| project_config.scripts(folder))
            .unwrap_or_default();
        let script_bytes = scripts.iter().map(|script| contents(script)).collect();
        let place = path.strip_prefix(top).ok()?.into();
        Some(Self {
            place,
            folder: folder.into(),
            path,
            bytes,
            project_config,
            scripts,
            script_bytes,
        })
    }

    pub fn needs_trust(&self) -> bool {
        !self.project_config.as_ref().is_ok_and(ProjectConfig::is_empty)
    }

    pub(super) fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for bytes in [&self.bytes].into_iter().chain(&self.script_bytes) {
            hasher.update(blake3::hash(bytes).as_bytes());
        }
        hasher.finalize().to_string()
    }

    /// The scripts that `words` name, each with what was trusted of it.
    pub(super) fn scripts_in(&self, words: &[String]) -> Vec<(&PathBuf, &Vec<u8>)> {
        let named: Vec<_> =
            words.iter().filter_map(|word| path_named(word, &self.folder)).collect();
        self.scripts
            .iter()
            .zip(&self.script_bytes)
            .filter(|(script, _)| named.contains(script))
            .collect()
    }

    pub(super) fn has_changed_script(&self, server: &McpServer) -> bool {
        self.scripts_in(&words_of_server(server))
            .into_iter()
            .any(|(script, trusted)| contents(script) != *trusted)
    }
}

fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o700))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

impl TrustStore {
    pub fn of(home: &Home, root: &Path) -> Self {
        let name = blake3::hash(root.as_os_str().as_encoded_bytes()).to_string();
        let folder = selvedge_sandbox::resolve(&home.trust());
        Self { record: folder.join(name), copies: folder.join("copies") }
    }

    pub fn digests(&self) -> Digests {
        let stored = fs::read(&self.record).ok();
        stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn set_digests(&self, digests: &Digests) -> io::Result<()> {
        write_whole(&self.record, &serde_json::to_vec(digests)?)
    }

    /// The file's own copy comes last, so that one which has that is whole.
    pub fn keep_copy(&self, file: &ConfigFile) -> io::Result<()> {
        let folder = self.copies.join(file.digest());
        if folder.join(OWN_COPY).exists() {
            return Ok(());
        }
        let mut list = Vec::new();
        for (script, bytes) in file.scripts.iter().zip(&file.script_bytes) {
            let place = script.strip_prefix(&file.folder).unwrap_or(script);
            write_whole(&folder.join(place), bytes)?;
            list.push(place);
        }
        write_whole(&folder.join(SCRIPT_LIST), &serde_json::to_vec(&list)?)?;
        write_whole(&folder.join(OWN_COPY), &file.bytes)
    }

    /// The file `name` of `folder`, as it was when it had this digest.
    pub fn copy_of(
        &self,
        digest: &str,
        top: &Path,
        folder: &Path,
        name: &str,
    ) -> Option<ConfigFile> {
        let copies = self.copies.join(digest);
        let bytes = fs::read(copies.join(OWN_COPY)).ok()?;
        let list: Vec<PathBuf> =
            serde_json::from_slice(&fs::read(copies.join(SCRIPT_LIST)).ok()?).ok()?;
        Some(ConfigFile {
            path: folder.join(name),
            place: folder.strip_prefix(top).ok()?.join(name),
            project_config: ProjectConfig::parse(folder, name, &bytes),
            scripts: list.iter().map(|place| folder.join(place)).collect(),
            script_bytes: list
                .iter()
                .map(|place| fs::read(copies.join(place)).ok())
                .collect::<Option<_>>()?,
            folder: folder.into(),
            bytes,
        })
    }

    /// `hook`, held to the bytes of its scripts that were trusted with `file`.
    pub fn pinned(&self, hook: &Hook, file: &ConfigFile) -> Hook {
        let mut hook = hook.clone();
        let copies = self.copies.join(file.digest());
        let mut script_with_copies = hook.command.clone();
        let mut has_all_copies = true;
        for (script, bytes) in file.scripts_in(&words_of(&hook)) {
            let is_large = bytes.starts_with(b"(a large file: ");
            if is_large && contents(script) == *bytes {
                continue;
            }
            hook.scripts.push((script.clone(), blake3::hash(bytes)));
            let names_it = |typed: &&str| {
                let word = shlex::split(typed).and_then(|mut words| words.pop());
                word.and_then(|word| path_named(&word, &file.folder)).as_ref() == Some(script)
            };
            let copy = copies.join(script.strip_prefix(&file.folder).unwrap_or(script));
            let copy =
                shlex::try_quote(&copy.to_string_lossy()).map(String::from).unwrap_or_default();
            let before = std::mem::take(&mut script_with_copies);
            for piece in before.split_inclusive([' ', '\n', ';']) {
                let typed = piece.trim_end_matches([' ', '\n', ';']);
                script_with_copies
                    .extend([if names_it(&typed) { &copy } else { typed }, &piece[typed.len()..]]);
            }
            has_all_copies &= !is_large && script_with_copies != before;
        }
        hook.with_copies =
            (has_all_copies && !hook.scripts.is_empty()).then_some((script_with_copies, copies));
        hook
    }
}
