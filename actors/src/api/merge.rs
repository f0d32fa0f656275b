//! Bringing a job's work into the user's project, or throwing it away.

use std::path::PathBuf;

use selvedge_core::{
    Error, Result, invalid,
    owner::{Input, State, job::MergeRequest},
    types::*,
};

use super::{Runtime, Thread, Undone};

const MAX_QUEUE: usize = 1000;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// Names a request to merge some jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MergeId(CallId);

impl MergeId {
    /// The same for the same `key`, so that a request which is sent again merges nothing twice.
    pub fn of_key(key: &str) -> Self {
        Self(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, key.as_bytes()).as_u128().into())
    }

    fn new() -> Self {
        Self(crate::random().into())
    }
}

impl Runtime {
    /// Merges `jobs` one after the other, each checked on top of those before it. One that cannot
    /// be merged is passed over.
    ///
    /// This returns once the request is on disk, and the queue then outlasts any crash.
    /// [`Thread::wait_for_merge`] says how each job's merge has ended.
    pub async fn queue_merges(
        &self,
        id: MergeId,
        jobs: &[ThreadId],
        options: MergeOptions,
    ) -> Result<()> {
        let Some((first, rest)) = jobs.split_first() else { return Ok(()) };
        let is_bad_message = |message: &String| {
            !(1..=MAX_MESSAGE_BYTES).contains(&message.trim().len()) || message.contains('\0')
        };
        if jobs.len() > MAX_QUEUE {
            return invalid(format!("up to {MAX_QUEUE} jobs can be merged at once"));
        } else if rest.iter().enumerate().any(|(at, job)| jobs[..=at].contains(job)) {
            return invalid("a job is named twice");
        } else if options.message.as_ref().is_some_and(is_bad_message) {
            return invalid(format!(
                "a commit's message has 1 to {MAX_MESSAGE_BYTES} bytes; is a variable unset?"
            ));
        } else if options.message.is_some() && !options.target.is_commit() {
            return invalid("a message is for a commit; add --commit or --branch");
        } else if options.target == MergeTarget::Branch(String::new()) {
            return invalid("the branch has no name; is a variable unset?");
        } else if !rest.is_empty()
            && (options.message.is_some() || matches!(options.target, MergeTarget::Branch(_)))
        {
            return invalid("a branch or a message is for one job; merge them one at a time");
        }
        jobs.iter().try_for_each(|job| self.thread(*job).info().map(drop))?;
        let request = MergeRequest { id: id.0, options, rest: rest.into() };
        self.thread(*first).tell(Input::Merge { request }, Vec::new()).await.map(drop)
    }
}

impl Thread {
    /// Brings the work of its checkout into the folder that this was made from: all or none,
    /// through any crash. Returns the files that changed.
    ///
    /// It fails, and changes nothing, if the job is not done, if its work conflicts with the files
    /// there, or if its checks fail on the merged result.
    pub async fn merge(&self) -> Result<Vec<PathBuf>> {
        match self.merge_with(MergeOptions::default()).await? {
            MergeEnd::Merged { files, .. } => Ok(files),
            other => invalid(format!("Nothing was changed: {other}")),
        }
    }

    /// The same, as `options` say. A merge that cannot be made is no error here: the result says why.
    pub async fn merge_with(&self, options: MergeOptions) -> Result<MergeEnd> {
        let id = MergeId::new();
        self.runtime.queue_merges(id, &[self.id], options).await?;
        self.wait_for_merge(id).await
    }

    /// Waits until its part of the request `id` has ended, and says how.
    pub async fn wait_for_merge(&self, id: MergeId) -> Result<MergeEnd> {
        let feed = self.runtime.services().observer.feed(self.id)?;
        let mut changes = feed.live.subscribe();
        loop {
            if let Some(end) = self.look(move |state| end_once_tidy(state, id)).await? {
                return Ok(end);
            }
            changes.changed().await.map_err(|_| Error::Closed)?;
        }
    }

    /// Whether its work is merged, and has neither changed since nor been undone.
    pub async fn is_merged(&self) -> Result<bool> {
        self.look(|state| state.job().merged_into().is_some()).await
    }

    /// Takes the latest [`merge`](Self::merge) back, as an undo does a turn. A dry run changes nothing.
    /// It fails for a merge that made a commit, which only git should take back.
    pub async fn undo_merge(&self, dry_run: bool) -> Result<Undone> {
        let Some(source) = self.info()?.worktree_of else {
            return invalid("the thread has no checkout, so its changes are in your files already");
        };
        match self.changes_of(self.id).await?.merge {
            None => invalid("none of its work is in your files, so there is nothing to undo"),
            Some(merge) => match merge.commit {
                Some(commit) => {
                    invalid(format!("its work is a commit; `git revert {commit}` takes it back"))
                }
                None => self.undo_at(vec![merge.plan], Some(source), dry_run).await,
            },
        }
    }

    /// Removes its checkout and its ref. For a week, [`restore`](Self::restore) brings its work back.
    /// It fails while the job is under way, and once it is merged.
    pub async fn discard(&self) -> Result<()> {
        self.tell(Input::Discard, Vec::new()).await?;
        self.wait().await.map(drop)
    }

    /// Takes [`discard`](Self::discard) back.
    pub async fn restore(&self) -> Result<()> {
        self.tell(Input::Restore, Vec::new()).await?;
        self.wait().await.map(drop)
    }
}

/// Whoever looks at a job just after its merge must find it merged, and not at work on its clean-up.
fn end_once_tidy(state: &State, id: MergeId) -> Option<MergeEnd> {
    let end = state.job().end_of_merge(id.0)?;
    (!state.is_tidying_up()).then(|| end.clone())
}
