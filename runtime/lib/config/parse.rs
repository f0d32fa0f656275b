//! Reading the configuration, with errors that say where and what to do.

use std::{fs, io::ErrorKind, path::Path};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Config;

const MAX_BYTES: u64 = 1 << 20;
/// These hold for every thread of a daemon, so no one client may set them.
const DAEMON_WIDE: [&str; 12] = [
    "check",
    "verify",
    "setup",
    "model_providers",
    "models",
    "budget.day",
    "rules",
    "hooks",
    "sandbox",
    "agents",
    "notify",
    "unload_after_seconds",
];

/// No file is an empty one.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Ok(file) if file.len() > MAX_BYTES => {
            Err(format!("{} is larger than {MAX_BYTES} bytes; shorten it", path.display()))
        }
        _ => fs::read(path).map_err(|error| format!("{} cannot be read: {error}", path.display())),
    }
}

pub fn load(path: &Path) -> Result<Config, String> {
    let bytes = read(path)?;
    let config = config(path, &bytes)?;
    let Some((value, cause)) = config.fault() else { return Ok(config) };
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let offset = text.find(&format!("{value}\"")).or(text.find(&value));
    Err(located(path, &text, offset.unwrap_or(0), &cause))
}

pub(super) fn config(path: &Path, bytes: &[u8]) -> Result<Config, String> {
    Ok(Config { table: table(path, bytes)?, ..parse(path, bytes)? })
}

pub(super) fn table(path: &Path, bytes: &[u8]) -> Result<toml::Table, String> {
    parse(path, bytes)
}

fn parse<T: serde::de::DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        return Err(located(path, &text, offset, "this is not UTF-8; save the file as UTF-8"));
    }
    toml::from_str(&text).map_err(|error| {
        located(path, &text, error.span().map_or(0, |span| span.start), error.message())
    })
}

/// The line itself is not quoted: it may hold a secret.
fn located(path: &Path, text: &str, offset: usize, cause: &str) -> String {
    let number = text[..offset].matches('\n').count() + 1;
    let line = text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let key = text[line..].split(['=', '\n']).next().unwrap_or_default().trim();
    format!("{}:{number}: {key:.60}: {}", path.display(), suggest(cause))
}

pub(super) fn is_within(key: &str, table: &str) -> bool {
    key.strip_prefix(table).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Each value that is no table, by its dotted key.
pub fn leaves(table: &Value) -> Map<String, Value> {
    let mut all = Map::new();
    for (key, value) in table.as_object().into_iter().flatten() {
        if value.is_object() {
            all.extend(
                leaves(value).into_iter().map(|(rest, leaf)| (format!("{key}.{rest}"), leaf)),
            );
        } else {
            all.insert(key.clone(), value.clone());
        }
    }
    all
}

/// Turns serde's list of what it expected into the one that was probably meant.
pub(super) fn suggest(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(written) = quoted.next().filter(|_| message.starts_with("unknown ")) else {
        // A value of the wrong type is quoted, and may be a secret.
        let quoted_value = message.split_once(" \"").zip(message.rsplit_once("\", expected"));
        return quoted_value.map_or(message.into(), |((before, _), (_, after))| {
            format!("{before}, expected{after}")
        });
    };
    let likeness = |known: &str| strsim::jaro_winkler(&written.to_lowercase(), known);
    match quoted
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|known| likeness(known) > 0.8)
    {
        Some(meant) => format!("`{written}` is unknown; did you mean `{meant}`?"),
        None => message.into(),
    }
}

/// Reads `key=value`, where the value is TOML or else plain text.
pub fn override_pair(pair: &str) -> Result<(String, Value), String> {
    let (key, value) = pair.split_once('=').ok_or("write it as key=value")?;
    let parsed =
        value.trim().parse::<toml::Value>().ok().and_then(|value| serde_json::to_value(value).ok());
    Ok((key.trim().into(), parsed.unwrap_or_else(|| value.trim().into())))
}

impl Config {
    /// This configuration with a client's own settings, whose keys may be dotted, laid over it.
    pub fn with(&self, overrides: &Map<String, Value>) -> Result<Self, String> {
        let mut table = self.table.clone();
        table.remove("mcp_servers");
        if !overrides.contains_key("model_provider")
            && overrides
                .get("model")
                .and_then(Value::as_str)
                .is_some_and(|name| self.model_named(name, None).is_ok())
        {
            table.remove("model_provider");
        }
        for (key, value) in overrides.iter().filter(|(_, value)| !value.is_null()) {
            if DAEMON_WIDE.iter().any(|wide| is_within(key, wide)) {
                return Err(format!("{key} holds for the whole daemon; set it in config.toml"));
            }
            let value = toml::Value::try_from(value).map_err(|error| format!("{key}: {error}"))?;
            let nested = key
                .rsplit('.')
                .fold(value, |inner, name| toml::Table::from_iter([(name.into(), inner)]).into());
            merge(&mut table, nested);
        }
        let config = Self::deserialize(table.clone())
            .map_err(|error| format!("a setting is refused: {}", suggest(error.message())))?;
        config.fault().map_or(Ok(Self { table, ..config }), |(_, cause)| Err(cause))
    }
}

fn merge(table: &mut toml::Table, over: toml::Value) {
    for (key, value) in over.as_table().cloned().unwrap_or_default() {
        match table.get_mut(&key) {
            Some(toml::Value::Table(inner)) if value.is_table() => merge(inner, value),
            _ => drop(table.insert(key, value)),
        }
    }
}
