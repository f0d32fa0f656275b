//! A checkout with work in it: a thread's own, from its making to its last collection, and the
//! scratch copies in which that work is tried.

use std::{ffi::OsStr, path::Path};

use selvedge_core::{
    tools::{Author, CheckOut, MakeScratch},
    types::{CallId, CheckoutId, Digest, SandboxMode, Work, Worktree, WorktreeStage},
};
use selvedge_sandbox::Files;

use super::{
    JobWork, Markers,
    collect::{Collected, Order},
    merge::write_at_once,
};
use crate::{
    confinement::checkout::Checkout,
    workspace::{
        Source, Workspace,
        check_files::{self, Restored},
        checkout::{NewCheckout, remove_checkouts, scratch_folder, sync_disk_of},
        transaction::{self, FileReplacement},
        walk::{has_changed_since, remove_tree},
    },
};

pub(crate) struct CheckedOut {
    pub worktree: Worktree,
    /// `None` if it is the checkout that the thread had.
    pub collected: Option<Collected>,
    pub conflicts: Vec<String>,
}

impl Workspace {
    fn own_checkout(&self) -> Option<Checkout> {
        Checkout::load(&self.confinement.home, CheckoutId::Own(self.thread))
    }

    fn within(&self, checkout: &Checkout) -> Self {
        self.confined_by(self.confinement.within(checkout.clone()))
    }

    /// The workspace is the source. `call` names the new checkout, so that a second attempt replaces the first.
    pub async fn check_out(
        &self,
        wanted: &CheckOut,
        call: CallId,
        is_for_worker: bool,
    ) -> Result<CheckedOut, String> {
        let present = self.own_checkout();
        let is_there = |earlier: &&Worktree| match earlier.made_at {
            Some(made_at) => present.as_ref().is_some_and(|present| present.made_at == made_at),
            None => earlier.stage != WorktreeStage::Removed && earlier.folder.exists(),
        };
        if let Some(earlier) =
            wanted.earlier.as_ref().filter(is_there).filter(|_| !wanted.is_rebase)
        {
            let stage = WorktreeStage::CheckedOut;
            let worktree = Worktree { stage, is_untouched: false, ..earlier.clone() };
            return Ok(CheckedOut { worktree, collected: None, conflicts: Vec::new() });
        }
        let checkouts = self.confinement.home.checkouts_of(self.thread);
        let folder = checkouts.join(call.to_string());
        let earlier = present.filter(|present| wanted.is_rebase && present.folder != folder);
        if !wanted.is_rebase {
            remove_checkouts(&checkouts).map_err(|error| error.to_string())?;
        }
        let dependencies_of = earlier.zip(wanted.work.as_ref().map(|work| work.began_at));
        let setup = self.confinement.settings.project.setup.clone();
        let source = Source { from: wanted.from.clone(), is_for_worker, dependencies_of, setup };
        let made = self.make(wanted, &folder, &source).await;
        if made.is_err() {
            drop(remove_tree(&folder));
            drop(std::fs::remove_dir(checkouts));
        }
        made
    }

    async fn make(
        &self,
        wanted: &CheckOut,
        folder: &Path,
        source: &Source,
    ) -> Result<CheckedOut, String> {
        let carried = self.load_work(wanted.earlier.as_ref(), wanted.work.as_ref()).await?;
        let NewCheckout { mut checkout, source_digest, tracked, .. } =
            self.copy_to(folder.into(), source).await?;
        checkout.made_at = crate::clock::now();
        let own = self.within(&checkout);
        let first =
            Order { first: (tracked, source_digest), ..Order::new(None, Author::SomeoneElse) };
        // The disk takes the copies while they are read, which leaves little for `adopt` to wait for.
        let (collected, synced) = tokio::join!(own.collect_as(first), sync_disk_of(folder));
        // The kernel reports a failed write only once, so `adopt` would not hear of it.
        synced.map_err(|error| error.to_string())?;
        let mut collected = collected?;
        let mut conflicts = Vec::new();
        if !carried.files.is_empty() {
            conflicts = own.merge_at_once(carried.clone(), Markers::Yes).await?;
            collected = own.collect_carried(collected, &carried).await?;
        }
        self.adopt(&checkout, CheckoutId::Own(self.thread)).await?;
        let worktree = Worktree {
            folder: checkout.top(),
            subfolder: self.root().strip_prefix(self.top()).unwrap_or(Path::new("")).into(),
            base: String::new(),
            tip: String::new(),
            diff: String::new(),
            stage: WorktreeStage::CheckedOut,
            made_at: Some(checkout.made_at),
            is_untouched: false,
        };
        Ok(CheckedOut { worktree, collected: Some(collected), conflicts })
    }

    /// Each file keeps what is known of who wrote it.
    async fn collect_carried(
        &self,
        base: Collected,
        carried: &JobWork,
    ) -> Result<Collected, String> {
        let order = Order {
            known: Some(base.job_work),
            ..Order::new(Some(base.collection.work), Author::Agent)
        };
        let mut collected = self.collect_as(order).await?;
        for file in &mut collected.job_work.files {
            if let Ok(at) = carried.files.binary_search_by(|earlier| earlier.path.cmp(&file.path)) {
                file.by_agent = carried.files[at].by_agent;
                file.by_check = carried.files[at].by_check;
            }
        }
        let work = &collected.collection.work;
        (collected.collection.work, collected.blob) = collected
            .job_work
            .describe(work.digest, Some(work), work.base)
            .map_err(|error| error.to_string())?;
        Ok(collected)
    }

    /// The work of the thread's own checkout, now that it has nothing more to do.
    pub async fn collect_checkout(
        &self,
        worktree: &Worktree,
        earlier: Option<Work>,
    ) -> Result<(Work, JobWork, Vec<u8>), String> {
        if worktree.made_at.is_none() {
            let imported = self.import(&worktree.base, "").await?;
            let unknown = Digest::from([0; 32]);
            let (work, blob) =
                imported.describe(unknown, None, unknown).map_err(|error| error.to_string())?;
            return Ok((work, imported, blob));
        }
        if self.confinement.checkout.is_none() {
            return Err("its checkout has been removed".into());
        }
        let collected = self.collect(earlier, Author::Agent, false).await?;
        Ok((collected.collection.work, collected.job_work, collected.blob))
    }

    /// Whether nothing has been written in the checkout since `time`: no commit, package or temporary file.
    pub async fn is_untouched_since(&self, time: u64) -> bool {
        let Some(checkout) = self.confinement.checkout.clone() else { return false };
        let looking = Files::confined(None, move |_| {
            let uppers = checkout.overlays.iter().map(|borrowed| borrowed.overlay.upper.clone());
            let mut folders = [checkout.tmp(), checkout.files()].into_iter().chain(uppers);
            // git refreshes its index whenever it looks.
            !folders
                .any(|folder| has_changed_since(&folder, time, |name| name == OsStr::new("index")))
        });
        looking.await.unwrap_or(false)
    }

    /// Copies the workspace to the thread's scratch copy. Returns the workspace there, and this one's digest.
    async fn copy_to_scratch(&self, source: &Source) -> Result<(Self, Checkout, Digest), String> {
        self.remove_scratch().await.map_err(|error| error.to_string())?;
        let made =
            self.copy_to(scratch_folder(&self.confinement.home, self.thread), source).await?;
        Ok((self.within(&made.checkout), made.checkout, made.source_digest))
    }

    /// A scratch copy of the job's files, with these put back as they were at its start.
    pub async fn make_scratch(&self, restored: Vec<Restored>) -> Result<(), String> {
        let (scratch, checkout, _) = self.copy_to_scratch(&Source::default()).await?;
        let root = checkout.seen(&self.snapshots().seen_at);
        let restoring = scratch.confinement.files(SandboxMode::DangerFullAccess, move |files| {
            let mut swaps = Vec::new();
            for Restored { path, content } in restored {
                let path = root.join(path);
                let before = transaction::read(files, &path).map_err(|error| error.to_string())?;
                swaps.push(FileReplacement { path, before, after: content });
            }
            write_at_once(files, swaps, &root)
        });
        restoring.await.map_err(|error| error.to_string())??;
        self.adopt(&checkout, CheckoutId::Scratch(self.thread)).await
    }

    /// A scratch copy of the workspace, which is the user's, with `work` merged in. Returns the digest
    /// of the user's files, and the conflicts.
    pub async fn make_merged_scratch(
        &self,
        work: JobWork,
        wanted: &MakeScratch,
    ) -> Result<(Digest, Vec<String>), String> {
        let began_at = wanted.work.as_ref().map(|work| work.began_at);
        let runs_checks = !wanted.terms.checks.is_empty();
        let source = Source {
            dependencies_of: self.own_checkout().zip(began_at),
            setup: self.confinement.settings.project.setup.clone().filter(|_| runs_checks),
            ..Source::default()
        };
        let (scratch, checkout, digest) = self.copy_to_scratch(&source).await?;
        if wanted.is_from_head && scratch.git().has_commit("HEAD").await? {
            scratch.git().start_from("HEAD").await?;
        }
        let conflicts = scratch.merge_at_once(work, Markers::No).await?;
        self.adopt(&checkout, CheckoutId::Scratch(self.thread)).await?;
        Ok((digest, conflicts))
    }

    /// The thread's scratch copy of the workspace.
    pub fn in_scratch(&self) -> Option<Self> {
        Some(
            self.within(&Checkout::load(&self.confinement.home, CheckoutId::Scratch(self.thread))?),
        )
    }

    /// The files of the check that `work` changes, as they are without those changes.
    pub async fn restore_check(
        &self,
        work: JobWork,
        terms: check_files::CheckRules,
    ) -> Result<Vec<Restored>, String> {
        let snapshots = self.snapshots();
        let subfolder =
            self.root().strip_prefix(&snapshots.seen_at).unwrap_or(Path::new("")).to_owned();
        let restoring = crate::workspace::unconfined(move |_| {
            let has_tests = || check_files::has_other_tests(&snapshots.root, &work);
            check_files::restore(&work, &terms.from(&subfolder), has_tests)
        });
        restoring.await.map_err(|error| error.to_string())
    }
}
