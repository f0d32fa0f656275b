//! `selvedge manual`, which the packages are built with.

use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

pub fn run(program: clap::Command, args: Args) -> Result<()> {
    Ok(clap_mangen::generate_to(program, args.folder)?)
}
