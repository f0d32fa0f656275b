//! `selvedge completions`.

use anyhow::Result;

use crate::cli::ui::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(mut program: clap::Command, args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "selvedge", &mut script);
    say(String::from_utf8(script)?)
}
