//! Whose a change to a file is.
//!
//! The log has a turn's patches exactly. Of any other change there is only the file's stamp: if
//! none of the turn's commands ran at that time, it is someone else's; if one did, it is uncertain.

use std::{collections::VecDeque, path::Path};

use parking_lot::Mutex;
use selvedge_core::{
    owner::turn::{Patched, WriteLog},
    types::{Change, Digest, Millis, ThreadId, Version},
};

use super::stamp::last_changed;
use crate::confinement::Confinement;

const MAX_RECENT_PATCHES: usize = 4096;

/// What any thread has lately patched. A restart forgets it, which only makes more files uncertain.
#[derive(Default)]
pub(super) struct RecentPatches(Mutex<VecDeque<(ThreadId, Change)>>);

impl RecentPatches {
    pub fn note(&self, thread: ThreadId, changes: &[Change]) {
        let mut recent = self.0.lock();
        for change in changes {
            recent.push_front((thread, change.clone()));
        }
        recent.truncate(MAX_RECENT_PATCHES);
    }

    /// Whether another thread than `thread` changed the file in just this way.
    fn has_other(&self, thread: ThreadId, path: &Path, step: &Step) -> bool {
        let recent = self.0.lock();
        let mut theirs =
            recent.iter().filter(|(author, patched)| *author != thread && patched.path == path);
        theirs.clone().any(|(_, change)| digest(change.after) == digest(step.after))
            && theirs.any(|(_, change)| digest(change.before) == digest(step.before))
    }
}

pub(super) fn digest(version: Option<Version>) -> Option<Digest> {
    version.map(|version| version.digest)
}

/// A patch leaves the mode of a new file to the umask, so that any mode is as it left it.
pub(super) fn is_same(one: Option<Version>, other: Option<Version>) -> bool {
    let modes = one.zip(other).and_then(|(one, other)| one.mode.zip(other.mode));
    digest(one) == digest(other) && modes.is_none_or(|(one, other)| one == other)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    Patch,
    /// Or whoever else wrote while it ran.
    Command,
    SomeoneElse,
}

#[derive(Clone, Copy)]
struct Step {
    before: Option<Version>,
    after: Option<Version>,
    author: Author,
}

/// What is known of one file over a turn. A version that is `Some(None)` is known to be no file.
#[derive(Default)]
pub(super) struct Evidence<'a> {
    /// Before the turn's first command.
    pub baseline: Option<Option<Version>>,
    pub patches: Vec<&'a Patched>,
    /// After the turn, with the time of its last change.
    pub latest: Option<(Option<Version>, Option<Millis>)>,
}

/// The part of a file's changes that is the turn's own.
#[derive(Default)]
pub(super) struct Finding {
    pub change: Option<Change>,
    /// Whether that includes a change that a command only may have made.
    pub is_uncertain: bool,
    /// Whether someone else changed it too.
    pub has_other_author: bool,
}

pub(super) struct Attribution<'a> {
    pub thread: ThreadId,
    pub confinement: &'a Confinement,
    pub writes: &'a WriteLog,
    pub recent: &'a RecentPatches,
}

impl Attribution<'_> {
    /// The turn's last run of changes that nobody else cut into.
    pub fn own_part(&self, path: &Path, evidence: &Evidence<'_>) -> Finding {
        let steps = self.steps(path, evidence);
        let is_others = |step: &Step| step.author == Author::SomeoneElse;
        let has_other_author = steps.iter().any(is_others);
        let own = steps.rsplit(is_others).find(|run| !run.is_empty()).unwrap_or_default();
        let ends =
            own.first().zip(own.last()).filter(|(first, last)| !is_same(first.before, last.after));
        Finding {
            change: ends.map(|(first, last)| Change {
                path: path.into(),
                before: first.before,
                after: last.after,
            }),
            is_uncertain: own.iter().any(|step| step.author == Author::Command),
            has_other_author,
        }
    }

    fn steps(&self, path: &Path, evidence: &Evidence<'_>) -> Vec<Step> {
        let first_is_early = evidence.patches.first().is_some_and(|patch| !patch.after_command);
        let mut known = evidence.baseline.filter(|_| !first_is_early);
        let mut steps = Vec::new();
        for patch in &evidence.patches {
            let Change { before, after, .. } = patch.planned.change;
            steps.extend(self.unseen_step(path, known, before, patch.planned.last_changed));
            steps.push(Step { before, after, author: Author::Patch });
            known = Some(after);
        }
        if let Some((latest, changed_at)) = evidence.latest {
            steps.extend(self.unseen_step(path, known, latest, changed_at));
        }
        steps
    }

    fn unseen_step(
        &self,
        path: &Path,
        before: Option<Option<Version>>,
        after: Option<Version>,
        changed_at: Option<Millis>,
    ) -> Option<Step> {
        let before = before.filter(|before| !is_same(*before, after))?;
        let mut step = Step { before, after, author: self.author(path, changed_at) };
        if step.author == Author::Command && self.recent.has_other(self.thread, path, &step) {
            step.author = Author::SomeoneElse;
        }
        Some(step)
    }

    /// Who made a change that no patch of the turn accounts for. A file that is gone has no time.
    pub fn author(&self, path: &Path, changed_at: Option<Millis>) -> Author {
        let Some(began) = self.writes.first_command().filter(|_| self.writes.has_writing_command())
        else {
            return Author::SomeoneElse;
        };
        let can_be_ours = match changed_at.filter(|time| *time >= began) {
            Some(time) => self.writes.had_command_at(time),
            // It was removed, or moved with its folder. Only the folders show that.
            None => self
                .confinement
                .real(path)
                .ancestors()
                .skip(1)
                .filter_map(last_changed)
                .any(|time| time >= began),
        };
        if can_be_ours { Author::Command } else { Author::SomeoneElse }
    }
}
