//! What Codex's UI remembers through its server. None of it grants anything here.

use std::{io::Write, path::PathBuf};

use serde_json::{Map, Value};

use super::Outcome;
use crate::{
    app_server::connection::Connection,
    protocol::{
        RpcError,
        editing::{ConfigWrite, ConfigWritten},
    },
};

const GROUPS: [&str; 3] = ["notice", "projects", "tui"];
const MAX_BYTES: usize = 1 << 20;

fn file(client: &Connection) -> PathBuf {
    client.server.runtime.home().join("codex-ui.json")
}

pub fn read(client: &Connection) -> Map<String, Value> {
    let stored = std::fs::read(file(client)).unwrap_or_default();
    serde_json::from_slice(&stored).unwrap_or_default()
}

/// The parts of a dotted key of TOML.
fn parts(key_path: &str) -> Option<Vec<String>> {
    let mut value = toml::Value::Table(format!("{key_path} = 0").parse().ok()?);
    let mut parts = Vec::new();
    while let toml::Value::Table(table) = value {
        let (name, inner) = table.into_iter().next()?;
        parts.push(name);
        value = inner;
    }
    Some(parts)
}

pub async fn write(client: &Connection, params: ConfigWrite) -> Outcome<ConfigWritten> {
    let mut all = Value::from(read(client));
    for edit in params.edits {
        let Some(parts) = parts(&edit.key_path).filter(|parts| GROUPS.contains(&parts[0].as_str()))
        else {
            let config = client.server.setup.home.config();
            return Err(format!(
                "{:.100} is not saved from here; set it in {}",
                edit.key_path,
                config.display()
            )
            .into());
        };
        let place = parts.iter().fold(&mut all, |place, name| {
            if !place.is_object() {
                *place = Map::new().into();
            }
            &mut place[name]
        });
        *place = edit.value;
    }
    let text = all.to_string();
    if text.len() > MAX_BYTES {
        return Err(format!("the UI's preferences hold up to {MAX_BYTES} bytes").into());
    }
    let save = || -> std::io::Result<()> {
        let mut fresh = tempfile::NamedTempFile::new_in(client.server.runtime.home())?;
        fresh.write_all(text.as_bytes())?;
        fresh.persist(file(client))?;
        Ok(())
    };
    save().map_err(RpcError::internal)?;
    let version = blake3::hash(text.as_bytes()).to_string();
    Ok(ConfigWritten { status: "ok".into(), version, file_path: file(client) })
}
