//! Making this machine a member of a fleet.

use std::{io::Write, path::Path};

use anyhow::{Result, bail};
use tokio::time::Instant;

use super::{
    Nats, VERSION,
    membership::{FORMING, Membership},
    nats::PAUSE,
};
use crate::home::Home;

/// Waits for the cluster to form, makes its streams if need be, and keeps the credentials in `home`.
pub async fn join(home: &Home, file: &Path) -> Result<()> {
    let mut membership = Membership::read(file)?;
    // Its open tasks go by that name.
    let earlier = Membership::of(home).ok().map(|earlier| earlier.member);
    membership.member =
        earlier.unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string()[..12].into());
    let deadline = Instant::now() + FORMING;
    loop {
        let attempt =
            async { Nats::connect(&membership).await?.make_streams(membership.replicas()).await };
        match attempt.await {
            Ok(()) => break,
            Err(error) if error.is::<super::nats::Refused>() => return Err(error),
            Err(error) if Instant::now() > deadline => {
                bail!(
                    "the cluster did not form in {FORMING:?} ({error:#}); is nats-server running on {}?",
                    membership.servers.join(", ")
                )
            }
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
    home.create()?;
    let mut fresh = tempfile::NamedTempFile::new_in(&home.0)?;
    write!(
        fresh,
        "# Protocol {VERSION}. Whoever has this file can give work to every worker.\n{}",
        toml::to_string(&membership)?
    )?;
    fresh.as_file().sync_all()?;
    fresh.persist(home.fleet())?;
    Ok(std::fs::File::open(&home.0)?.sync_all()?)
}
