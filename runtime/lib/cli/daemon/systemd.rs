use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{Address, control::program};
use crate::home::{self, Home};

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
    )
}

/// Writes a user unit, and returns its path.
pub fn install(home: &Home, addresses: &[Address]) -> Result<PathBuf> {
    let listen: String = addresses
        .iter()
        .map(|address| format!(" {}", quoted(&format!("--listen={address}")).replace('$', "$$")))
        .collect();
    let unit = format!(
        "[Unit]
Description=Selvedge agent runtime

[Service]
ExecStart={} daemon run{listen}
Environment={}
Environment={}
Restart=on-failure
# Commands outlive the daemon, for the next one to collect.
KillMode=process

[Install]
WantedBy=default.target
",
        quoted(&lasting_name()?.to_string_lossy()),
        quoted(&format!("{}={}", home::VARIABLE, home.0.display())),
        quoted(&format!("PATH={}", std::env::var("PATH").unwrap_or_default())),
    );
    let folder = dirs::config_dir()
        .context("there is no configuration folder; set HOME")?
        .join("systemd/user");
    let path = folder.join("selvedge.service");
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, unit))
        .with_context(|| format!("{} cannot be written", path.display()))?;
    Ok(path)
}

/// This program by its name on `PATH`. The file that such a link leads to may go with an upgrade.
fn lasting_name() -> Result<PathBuf> {
    let program = program()?;
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut names = std::env::split_paths(&search_path).map(|folder| folder.join("selvedge"));
    Ok(names
        .find(|name| name.is_absolute() && name.canonicalize().is_ok_and(|real| real == program))
        .unwrap_or(program))
}

async fn systemctl(arguments: &[&str]) -> Option<String> {
    let ran = tokio::process::Command::new("systemctl")
        .arg("--user")
        .args(arguments)
        .arg("selvedge.service")
        .output()
        .await
        .ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).trim().into())
}

/// Has systemd restart the home's daemon, if that is its unit's. Returns whether it is.
pub async fn restart(home: &Home) -> Result<bool> {
    let Ok(stream) = home.dial().await else { return Ok(false) };
    let daemon = stream.peer_cred()?.pid().unwrap_or(-1).to_string();
    if systemctl(&["show", "--property=MainPID", "--value"]).await != Some(daemon) {
        return Ok(false);
    }
    systemctl(&["restart"])
        .await
        .context("systemd could not restart it; see `systemctl --user status selvedge`")?;
    super::control::redial(home, std::time::Duration::from_secs(120)).await?;
    Ok(true)
}
