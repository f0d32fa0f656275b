//! A thread's environment: what is stored of it, and its secrets, which only memory holds.

use std::{
    collections::{BTreeMap, VecDeque},
    env,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use selvedge_core::types::{Digest, Environment, Settings, Withheld};
use selvedge_sandbox::{holds_secret, is_secret};

use super::{checkout::Checkout, guardrails::Guardrails};

type Map = BTreeMap<String, String>;

/// All of a thread's variables, for the programs that the user has installed.
#[derive(Clone, Default)]
pub struct Variables {
    /// Those that its commands get.
    pub plain: Map,
    /// The others.
    pub secret: Map,
    /// The way into its checkout, if it works in one.
    pub checkout_launcher: Option<CheckoutLauncher>,
    /// The words to put before a server's command line, so that it cannot outlive the runtime.
    pub keeper: Vec<String>,
}

/// How a program that is not sandboxed comes to work in a thread's checkout.
#[derive(Clone)]
pub struct CheckoutLauncher {
    checkout: Arc<Checkout>,
    launcher: Vec<String>,
}

impl CheckoutLauncher {
    pub(crate) fn new(checkout: Arc<Checkout>, launcher: Vec<String>) -> Self {
        Self { checkout, launcher }
    }

    /// Differs for each checkout that is made, and is gone once that is removed.
    pub fn folder(&self) -> &Path {
        &self.checkout.folder
    }

    /// The command line and the folder that start `argv` in the checkout, where the project has `cwd`.
    pub fn command(&self, argv: &[String], cwd: &Path) -> (Vec<String>, PathBuf) {
        if self.launcher.is_empty() {
            let argv = argv.iter().map(|word| self.checkout.relocate(word));
            return (argv.collect(), self.checkout.seen(cwd));
        }
        ([&self.launcher[..], &[cwd.to_string_lossy().into()], argv].concat(), "/".into())
    }
}

impl Variables {
    /// The value of either kind.
    pub fn get(&self, name: &str) -> Option<&String> {
        self.plain.get(name).or(self.secret.get(name))
    }
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Variables")
    }
}

/// How many different sets of secrets are kept, the latest first.
const MAX_KEPT: usize = 1024;
/// These say only where a shell happened to be.
const PASSING: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

static KEPT: Mutex<VecDeque<(Digest, Map)>> = Mutex::new(VecDeque::new());
/// With it, a stored handle is no help in guessing the values.
static SALT: LazyLock<u128> = LazyLock::new(crate::random);

fn is_credential(name: &str, settings: &Settings) -> bool {
    settings
        .hosts
        .credentials
        .iter()
        .chain(&settings.project.hosts.credentials)
        .any(|credential| credential.env == name)
}

/// Whether the variable must stay out of the log.
fn is_withheld(name: &str, settings: &Settings, guardrails: &Guardrails) -> bool {
    is_secret(name)
        || is_credential(name, settings)
        || guardrails.secret_env.iter().any(|secret| secret == name)
}

/// The thread's environment as it may be stored.
pub(crate) fn without_secrets(settings: &Settings, guardrails: &Guardrails) -> Option<Environment> {
    let given = settings.environment.as_ref()?;
    let earlier = given.withheld();
    let is_usable = |(name, value): &(String, String)| {
        let is_named = !name.is_empty() && !name.contains(['=', '\0']);
        is_named && !value.contains('\0') && !PASSING.contains(&name.as_str())
    };
    let usable = given.variables().clone().into_iter().filter(is_usable);
    let (mut secrets, plain): (Map, Map) = usable
        .partition(|(name, value)| is_withheld(name, settings, guardrails) || holds_secret(value));
    if secrets.is_empty() {
        return Some(given.reduced_to(plain, earlier.clone()));
    }
    secrets.extend(kept(earlier));
    let handle = blake3::hash(format!("{} {secrets:?}", *SALT).as_bytes());
    let withheld = Withheld { names: secrets.keys().cloned().collect(), handle: Some(handle) };
    let mut kept = KEPT.lock();
    kept.retain(|(other, _)| *other != handle);
    kept.push_front((handle, secrets));
    kept.truncate(MAX_KEPT);
    Some(given.reduced_to(plain, withheld))
}

fn kept(withheld: &Withheld) -> Map {
    let all = KEPT.lock();
    let found = all.iter().find(|(handle, _)| Some(*handle) == withheld.handle);
    found.map(|(_, secrets)| secrets.clone()).unwrap_or_default()
}

fn of_process() -> Map {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    env::vars_os().filter_map(text).collect()
}

/// A secret that the thread lacks, as after a restart, comes from the runtime's own environment.
pub(crate) fn variables(settings: &Settings, guardrails: &Guardrails) -> Variables {
    let own = guardrails.environment.as_ref();
    let mut all = own.map_or_else(of_process, |own| own.variables().clone());
    if let Some(stored) = &settings.environment {
        all.retain(|name, _| {
            stored.is_partial()
                || is_withheld(name, settings, guardrails)
                || stored.withheld().names.contains(name)
        });
        all.extend(stored.variables().clone());
        all.extend(kept(stored.withheld()));
    }
    let is_passed = |name: &String| {
        guardrails.pass_env.contains(name)
            && !guardrails.secret_env.contains(name)
            && !is_credential(name, settings)
    };
    let (plain, secret) = all
        .into_iter()
        .partition(|(name, _)| !is_withheld(name, settings, guardrails) || is_passed(name));
    Variables { plain, secret, ..Variables::default() }
}
