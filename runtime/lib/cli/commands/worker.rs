//! `selvedge worker`.

use crate::fleet::{Membership, Worker};
use anyhow::Result;

use crate::{
    cli::ui::{
        terminal::note,
        text::{brief, count},
    },
    home::Home,
};

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// Take the tasks that ask for this; may be repeated
    #[arg(long, required = true, value_delimiter = ',', value_parser = selvedge_core::types::label)]
    label: Vec<String>,
    /// How many at once
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    slots: u16,
    /// By default, the machine's
    #[arg(long)]
    name: Option<String>,
}

/// It is the home's daemon too, so the usual commands show its threads.
pub async fn run(home: &Home, args: WorkerArgs) -> Result<()> {
    Membership::of(home)?;
    let machine = || {
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_string()
    };
    let name = args.name.unwrap_or_else(machine);
    crate::cli::daemon::run_with(home, &[], None, async |server| {
        let runtime = server.runtime.clone();
        let setup = server.setup().clone();
        let worker =
            Worker::new(runtime, setup, name.clone(), args.label.clone(), args.slots.into())
                .await?;
        note(format_args!(
            "{} takes up to {} labelled {}.",
            brief(&name, 60),
            count(args.slots.into(), "task"),
            args.label.join(" or ")
        ));
        worker.run().await
    })
    .await
}
