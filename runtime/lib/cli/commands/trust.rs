//! `selvedge trust`.

use anyhow::{Result, bail, ensure};

use crate::{
    cli::ui::{
        prompt::Keyboard,
        render::Styles,
        terminal::{note, say},
        text::{behind, safe},
    },
    config::{self, ConfigFile, ProjectFiles},
    home::Home,
};

const MAX_SHOWN_SCRIPT_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub async fn run(home: &Home, Args { revoke, yes }: Args) -> Result<()> {
    let project_files = ProjectFiles::of(home, &std::env::current_dir()?);
    let root = safe(&project_files.root.to_string_lossy());
    home.create()?;
    if revoke {
        project_files.set_trusted(false)?;
        note(format_args!(
            "From its next turn on, no thread here uses the hooks, servers or settings that needed trust in {root}."
        ));
        return Ok(());
    }
    let asking: Vec<_> = project_files.files.iter().filter(|file| file.needs_trust()).collect();
    if asking.is_empty() {
        note(format_args!("{root} asks for no hooks, servers or settings."));
        return Ok(project_files.set_trusted(false)?);
    }
    asking.into_iter().try_for_each(show)?;
    let base = config::load(&home.config()).map_err(anyhow::Error::msg)?;
    project_files.check_over(&base).map_err(anyhow::Error::msg)?;
    note(
        "\nHooks run in the sandbox unless they say `sandbox = false`. MCP servers run outside it.",
    );
    if !yes && let Some(keyboard) = Keyboard::open() {
        keyboard.discard();
        note("Trust exactly this? [y/N]");
        let answer = keyboard.line().await.unwrap_or_default().to_lowercase();
        ensure!(matches!(answer.as_str(), "y" | "yes"), "nothing was trusted");
    }
    project_files.set_trusted(true)?;
    note(format_args!("Trusted, for {root}, as these files are now."));
    Ok(())
}

fn show(file: &ConfigFile) -> Result<()> {
    let project_config = match &file.project_config {
        Ok(project_config) => project_config,
        Err(error) => bail!("nothing was trusted: {error}"),
    };
    let quote = |path: &std::path::Path, bytes: &[u8]| {
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        say(format_args!(
            "{}\n{}",
            Styles::stdout().on(safe(&path.to_string_lossy())).bold(),
            behind("  ┆ ", &text)
        ))
    };
    quote(&file.path, &file.bytes)?;
    for left_out in project_config.unsupported.iter().chain(&project_config.ignored) {
        say(format_args!("  left out: {}", safe(left_out)))?;
    }
    for (script, bytes) in file.scripts.iter().zip(&file.script_bytes) {
        let is_long = bytes.len() as u64 > MAX_SHOWN_SCRIPT_BYTES;
        quote(script, if is_long { b"(too long to show)" } else { bytes })?;
    }
    Ok(())
}
