//! Start-up: taking up what the last runtime left.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use selvedge_core::{
    Error, Result,
    owner::Input,
    types::{SpoolId, ThreadId},
};
use selvedge_sandbox::Found;
use selvedge_storage::Batch;

use super::Runtime;
use crate::{
    actor::{ToSupervisor, ToThread},
    observer::{Paging, Query},
    store::failed,
};

const MAX_WARNED_AT_START: usize = 100;

/// What becomes of the work that a restored or salvaged store holds back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Held {
    /// It goes on. Calls that were under way are reported as unknown.
    Resume,
    /// It ends as interrupted.
    Interrupt,
}

impl Runtime {
    /// A thread that only waits stays on disk. Its timers are in their index.
    pub(super) fn recover(&self) -> Result<()> {
        let services = self.services();
        drop(crate::workspace::remove_tree(&services.home.scratch()));
        let unfinished = services.store.unfinished()?;
        let mut to_load = BTreeSet::from_iter(services.store.threads_with_mail()?);
        if services.store.log.in_doubt().map_err(failed)? {
            to_load.extend(unfinished.iter().map(|(id, _)| *id));
            services.observer.held.lock().extend(&to_load);
        } else {
            for spool in self.stray_spools(Duration::ZERO)? {
                drop(fs::remove_dir_all(spool));
            }
        }
        for (id, row) in unfinished {
            if row.needs_actor || row.waits_for_person && services.approver.is_some() {
                to_load.insert(id);
            } else if !row.spools.is_empty() {
                drop(self.0.supervisor.cast(ToSupervisor::Watch(id, row.spools)));
            }
        }
        // Those that had just finished are loaded to say that their files may be gone.
        if let Some(since) = services.clock.boots.went_down_after {
            let latest =
                self.list(&Query::default(), &Paging::newest(MAX_WARNED_AT_START))?.entries;
            to_load
                .extend(latest.iter().filter(|info| info.updated_at >= since).map(|info| info.id));
        }
        // An ephemeral thread is loaded so that it is unloaded, and so deleted.
        to_load.extend(services.observer.ephemeral()?);
        to_load.into_iter().try_for_each(|id| self.thread(id).post(ToThread::Wake))
    }

    /// The spools that no intent names.
    pub(super) fn stray_spools(&self, older_than: Duration) -> Result<Vec<PathBuf>> {
        let sandbox = &self.services().sandbox;
        let store = &self.services().store;
        let names = sandbox.spool_names()?;
        let unfinished = store.unfinished()?;
        let named = unfinished.iter().flat_map(|(_, row)| &row.spools);
        let named: HashSet<_> = named.map(SpoolId::to_string).collect();
        let is_old = |path: &Path| {
            let modified = path.metadata().and_then(|metadata| metadata.modified());
            modified.is_ok_and(|at| at.elapsed().unwrap_or_default() >= older_than)
        };
        let unnamed =
            names.iter().filter(|name| !named.contains(*name)).map(|name| sandbox.spool(name));
        let stray = unnamed
            .filter(|stray| is_old(stray.path()) && !matches!(stray.inspect(), Ok(Found::Running)));
        Ok(stray.map(|spool| spool.path().into()).collect())
    }

    /// Lets the threads go that a restored or salvaged store holds back, and returns them.
    pub async fn release(&self, how: Held) -> Result<Vec<ThreadId>> {
        let held: Vec<_> = self.services().observer.held.lock().iter().copied().collect();
        for id in &held {
            let input =
                Box::new(if how == Held::Interrupt { Input::Halt } else { Input::Restarted });
            match self.thread(*id).ask(|reply| ToThread::Release { input, reply }).await {
                Ok(_) | Err(Error::NoSuchThread(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let settle = |batch: &mut Batch| {
            batch.settle_doubt();
            Ok(())
        };
        self.services().store.commit_alone(settle).await?;
        Ok(held)
    }
}
