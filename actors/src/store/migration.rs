//! Bringing a store up to the present format, in place.
//!
//! Each value says which format it has, and each commit is whole, so a migration that was cut short
//! goes on where it was. Records keep their positions, so cursors and index rows stay valid.
//!
//! Records of format 1 are rewritten. Those of format 2 are read as they are, and only each thread's
//! row is made anew.

use selvedge_core::{
    owner::{self, Record, State},
    types::ThreadId,
};
use selvedge_sandbox::failpoint;
use selvedge_storage::{Batch, Order, Scan, codec};

use super::{Commit, Result, Store, format_1, tables::*};

const THREADS_AT_ONCE: usize = 256;

enum Stored {
    Old(Box<format_1::Record>),
    Current(Box<Record>),
}

fn is_old(bytes: &[u8]) -> bool {
    codec::format_of(bytes) == Some(format_1::FORMAT)
}

impl Store {
    pub(super) async fn migrate(&self) -> Result<()> {
        if self.log.get(MIGRATED_TO, b"")? == Some(codec::FORMAT) {
            return Ok(());
        }
        failpoint("migration.step");
        self.log.raise_format()?;
        let mut from = Vec::new();
        loop {
            let scan = Scan {
                prefix: b"",
                from: Some(&from),
                order: Order::Ascending,
                limit: THREADS_AT_ONCE,
            };
            let rows = self.log.scan_with(THREADS, scan, |key, row| {
                Ok((key.to_vec(), codec::format_of(row) != Some(codec::FORMAT)))
            })?;
            let Some((last, _)) = rows.last() else { break };
            from = [last, &[0][..]].concat();
            let old = rows.iter().filter(|(_, is_old)| *is_old);
            // Side by side, so that their commits share syncs.
            let migrations =
                old.filter_map(|(key, _)| Some(self.migrate_thread(thread_starting(key)?)));
            futures::future::try_join_all(migrations).await?;
        }
        let mail = self.log.scan_with(MAIL, Scan::all(b""), |key, message| {
            let old = is_old(message).then(|| codec::decode::<format_1::Letter>(message));
            Ok((key.to_vec(), old.transpose()?))
        })?;
        failpoint("migration.step");
        self.commit_alone(|batch| {
            for (key, letter) in mail.into_iter().filter_map(|(key, old)| Some((key, old?))) {
                batch.put(MAIL, &key, &letter.upgrade())?;
            }
            Ok(batch.put(MIGRATED_TO, b"", &codec::FORMAT)?)
        })
        .await?;
        failpoint("migration.step");
        Ok(())
    }

    /// Its row goes last, and says that the thread is done.
    async fn migrate_thread(&self, thread: ThreadId) -> Result<()> {
        let lease = self.lease(thread).await?;
        let mut state = State::default();
        let own = key(thread, b"");
        let was_format_1 =
            self.log.scan_with(THREADS, Scan::all(&own), |_, row| Ok(is_old(row)))?.contains(&true);
        let decode = |bytes: &[u8]| match is_old(bytes) {
            true => codec::decode(bytes).map(Stored::Old),
            false => codec::decode(bytes).map(Stored::Current),
        };
        loop {
            let records = self.log.records_with(stream(thread), state.seq, decode)?;
            if records.is_empty() {
                break;
            }
            let mut batch = Batch::new(&lease);
            for (seq, stored) in records {
                let record = match stored {
                    Stored::Current(record) => *record,
                    Stored::Old(old) => {
                        let record = old.upgrade(thread, &state);
                        batch.append(seq, &record)?;
                        record
                    }
                };
                owner::apply(&mut state, &record);
            }
            failpoint("migration.step");
            self.log.commit(batch, ()).await?;
        }
        let mut commit = Commit::new(self, thread, &lease, &State::default());
        commit.update_rows(&state)?;
        commit.batch.remove(CHECKPOINTS, &own);
        // Work on a worktree was no call in format 1. It becomes one when the thread is loaded.
        if !self.log.keys(UNFINISHED, Scan::all(&own))?.is_empty() && was_format_1 {
            let row = UnfinishedRow {
                needs_actor: true,
                ..UnfinishedRow::of(&state).unwrap_or_default()
            };
            commit.batch.put(UNFINISHED, &own, &row)?;
        }
        failpoint("migration.step");
        commit.sync(()).await.map(drop)
    }
}
