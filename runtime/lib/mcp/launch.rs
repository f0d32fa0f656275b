//! A server as one thread needs it. Threads that need the same share it.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use super::McpServer;
use crate::tools::Variables;

const DEFAULT_STARTUP_SECONDS: u64 = 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Launch {
    pub server: McpServer,
    /// The workspace.
    pub root: PathBuf,
    pub way: Transport,
    /// The checkout that its program works in, since one that is made again needs a new program.
    pub checkout: Option<PathBuf>,
    /// What errors must not quote.
    secrets: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Transport {
    Program { argv: Vec<String>, env: BTreeMap<String, String>, cwd: PathBuf },
    Http { url: String, headers: BTreeMap<String, String> },
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(text: &str, variables: &Variables) -> Result<String, String> {
    let mut whole = String::new();
    let mut rest = text;
    while let Some((before, opened)) = rest.split_once("${")
        && let Some((inner, after)) = opened.split_once('}')
    {
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = variables
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty() || default.is_none());
        whole.extend([before, value.or(default).ok_or_else(|| unset(name))?]);
        rest = after;
    }
    Ok(whole + rest)
}

fn unset(name: &str) -> String {
    format!("{name} is not set; export it, or put it in the home's `environment` file")
}

impl Launch {
    pub fn new(server: &McpServer, root: PathBuf, variables: &Variables) -> Result<Self, String> {
        let fill = |text: &String| match server.expand_variables {
            true => expand(text, variables),
            false => Ok(text.clone()),
        };
        let fill_all = |pairs: &BTreeMap<String, String>| {
            let filled = pairs.iter().map(|(name, value)| Ok((name.clone(), fill(value)?)));
            filled.collect::<Result<BTreeMap<_, _>, String>>()
        };
        let (way, own) = match (&server.command, &server.url) {
            (Some(program), None) => {
                let argv = [program].into_iter().chain(&server.args).map(fill);
                let named = server.env_vars.iter();
                let passed =
                    named.filter_map(|name| Some((name.clone(), variables.get(name)?.clone())));
                let own: BTreeMap<_, _> = passed.chain(fill_all(&server.env)?).collect();
                let env = variables.plain.clone().into_iter().chain(own.clone()).collect();
                let cwd = root.join(server.cwd.clone().unwrap_or_default());
                let secret = own.into_iter().filter(|(name, _)| selvedge_sandbox::is_secret(name));
                let argv: Vec<_> = argv.collect::<Result<_, _>>()?;
                let (argv, cwd) = match &variables.checkout_launcher {
                    Some(checkout_launcher) => checkout_launcher.command(&argv, &cwd),
                    None => (argv, cwd),
                };
                let argv = [variables.keeper.clone(), argv].concat();
                (Transport::Program { argv, env, cwd }, secret.collect())
            }
            (None, Some(url)) => {
                let mut headers = fill_all(&server.http_headers)?;
                for (header, name) in &server.env_http_headers {
                    headers
                        .extend(variables.get(name).map(|value| (header.clone(), value.clone())));
                }
                if let Some(name) = &server.bearer_token_env_var {
                    let token = variables.get(name).ok_or_else(|| unset(name))?;
                    headers.insert("Authorization".into(), format!("Bearer {token}"));
                }
                (Transport::Http { url: fill(url)?, headers: headers.clone() }, headers)
            }
            _ => return Err("give it either a command or a url".into()),
        };
        let given = format!("{:?}", way.words());
        let used =
            variables.secret.values().filter(|value| given.contains(value.as_str())).cloned();
        let secrets = own.into_values().chain(used).chain(way.secrets_of_url()).collect();
        let checkout_launcher =
            variables.checkout_launcher.as_ref().filter(|_| server.command.is_some());
        let checkout = checkout_launcher.map(|checkout_launcher| checkout_launcher.folder().into());
        Ok(Self { server: server.clone(), root, way, checkout, secrets })
    }

    pub fn startup(&self) -> Duration {
        let seconds = self.server.startup_timeout_sec;
        let ms = self.server.startup_timeout_ms;
        let stated = seconds.map(Duration::from_secs).or(ms.map(Duration::from_millis));
        stated.unwrap_or(Duration::from_secs(DEFAULT_STARTUP_SECONDS))
    }

    /// Errors quote the URL, which often holds a key, and servers quote a bad header back.
    pub fn redacted(&self, error: &dyn std::fmt::Display) -> String {
        crate::secrets::redact(error.to_string(), self.secrets.iter().map(String::as_str))
    }
}

impl Transport {
    fn words(&self) -> Vec<&String> {
        match self {
            Self::Program { argv, env, .. } => argv.iter().chain(env.values()).collect(),
            Self::Http { url, .. } => vec![url],
        }
    }

    fn secrets_of_url(&self) -> Vec<String> {
        let Self::Http { url, .. } = self else { return Vec::new() };
        let Ok(url) = reqwest::Url::parse(url) else { return vec![url.clone()] };
        [url.query(), url.password(), Some(url.path())]
            .into_iter()
            .flatten()
            .map(Into::into)
            .collect()
    }
}
