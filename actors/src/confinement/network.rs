//! From a thread's hosts and tokens to the plan of a command's proxy.

use std::{collections::HashMap, fs, io, path::PathBuf, sync::OnceLock};

use parking_lot::Mutex;
use selvedge_core::types::{ApprovalPolicy, Credential, Host};
use selvedge_sandbox::{
    Command,
    proxy::{CertificateAuthority, Interception, Plan, Token, Upstream},
};

use super::Confinement;
use crate::home::Home;

/// Where the usual tools look for whom to trust.
const BUNDLE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
];
const SYSTEM_BUNDLES: [&str; 2] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/// The local authority of one runtime, made when a token first needs it.
#[derive(Default)]
pub(crate) struct Network {
    authority: OnceLock<Result<CertificateAuthority, String>>,
    /// The files of roots and of the bundle, by the user's own files that went into the bundle.
    files: Mutex<HashMap<Vec<PathBuf>, [PathBuf; 2]>>,
}

impl Network {
    /// Gives `command` a proxy, if its network is closed and the thread has hosts. `granted` are
    /// those that people have allowed.
    pub fn open_for(
        &self,
        command: &mut Command,
        confinement: &Confinement,
        granted: &[Host],
    ) -> io::Result<()> {
        let settings = &confinement.settings;
        let mut hosts = settings.all_hosts();
        if !hosts.is_in_use() || command.policy.as_ref().is_none_or(|policy| policy.network) {
            return Ok(());
        }
        hosts.allow.extend(granted.iter().map(ToString::to_string));
        let tokens = tokens(confinement, &hosts.credentials);
        let upstream = Upstream::of(&command.env);
        let interception =
            (!tokens.is_empty()).then(|| self.intercept(command, &confinement.home, tokens));
        let asks = settings.approval != ApprovalPolicy::Never;
        command.proxy = Some(Plan {
            hosts,
            asks,
            upstream,
            interception: interception.transpose()?,
            only_user: None,
        });
        Ok(())
    }

    fn intercept(
        &self,
        command: &mut Command,
        home: &Home,
        tokens: Vec<Token>,
    ) -> io::Result<Interception> {
        let authority = self.authority.get_or_init(CertificateAuthority::new).as_ref();
        let authority = authority.map_err(|cause| io::Error::other(cause.clone()))?;
        let named =
            BUNDLE_VARIABLES.iter().filter_map(|name| command.env.get(*name).map(String::as_str));
        let theirs: Vec<PathBuf> = named.chain(SYSTEM_BUNDLES).map(Into::into).collect();
        let mut files = self.files.lock();
        let [roots, bundle] =
            match files.get(&theirs).filter(|known| known.iter().all(|file| file.exists())) {
                Some(known) => known.clone(),
                None => [keep(home, &authority.roots)?, keep(home, &authority.bundle(&theirs))?],
            };
        files.insert(theirs, [roots.clone(), bundle.clone()]);
        command
            .env
            .extend(BUNDLE_VARIABLES.map(|name| (name.into(), bundle.to_string_lossy().into())));
        command.env.extend(tokens.iter().map(|token| (token.name.clone(), token.placeholder())));
        if let Some(policy) = &mut command.policy {
            policy.readable.push(bundle.clone());
        }
        Ok(Interception { tokens, key: authority.key.clone(), roots })
    }
}

/// One that the user never had gets no placeholder, so that tools go on without it.
fn tokens(confinement: &Confinement, credentials: &[Credential]) -> Vec<Token> {
    let variables = confinement.variables();
    let environment = &confinement.settings.environment;
    let token = |Credential { env: name, hosts, .. }: &Credential| {
        let value = variables
            .get(name)
            .map(|value| value.trim().to_string())
            .filter(|token| !token.is_empty());
        let was_lost = variables.get(name).is_none()
            && environment.as_ref().is_some_and(|stored| stored.withheld().names.contains(name));
        (value.is_some() || was_lost).then(|| Token {
            name: name.clone(),
            value,
            hosts: hosts.clone(),
        })
    };
    credentials.iter().filter_map(token).collect()
}

fn keep(home: &Home, pem: &str) -> io::Result<PathBuf> {
    let path = home
        .certificates()
        .join(format!("{}.pem", &blake3::hash(pem.as_bytes()).to_string()[..32]));
    if !fs::read(&path).is_ok_and(|kept| kept == pem.as_bytes()) {
        fs::create_dir_all(home.certificates())?;
        fs::write(&path, pem)?;
    }
    Ok(path)
}
