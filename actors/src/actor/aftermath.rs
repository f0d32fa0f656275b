//! What follows a commit, apart from new work: nudges, counters and tidying. All of it can be lost.

use selvedge_sandbox::failpoint;

use super::thread::Seat;
use crate::{
    Notice, NoticeKind, Placement, Result, event::*, executor::snapshot, owner::State, tree::Tree,
};

#[derive(Default)]
pub(super) struct Aftermath {
    /// Where the first message of the commit went.
    pub placement: Option<Placement>,
    pub started: Option<TurnId>,
    pub released: Vec<SpoolId>,
    recipients: Vec<ThreadId>,
    notices: Vec<NoticeKind>,
    diffed: Vec<TurnId>,
    tokens: Usage,
    unknown_outcomes: u64,
    granted: bool,
    /// `Some` once a spawn has been settled, with the child if there is one.
    spawned: Option<Option<ThreadId>>,
    closed: Vec<ThreadId>,
}

impl Aftermath {
    pub fn note(&mut self, state: &State, record: &Record) {
        match (&record.fact, record.turn) {
            (Fact::Queued(submission), _) => {
                self.placement = self.placement.or(Some(Placement::Queued(submission.id)))
            }
            (Fact::Steered(submission), Some(turn)) => {
                self.placement = self.placement.or(Some(Placement::Started(submission.id, turn)))
            }
            (Fact::TurnStarted(turn, _), _) => self.started = self.started.or(Some(*turn)),
            (Fact::Posted(to, letter), _) => {
                self.recipients.push(*to);
                match letter {
                    Letter::Spawn { .. } => self.spawned = Some(Some(*to)),
                    Letter::Close => self.closed.push(*to),
                    _ => {}
                }
            }
            (Fact::Returned(_), _) if state.is_delegating() => {
                self.spawned = self.spawned.or(Some(None))
            }
            (Fact::Asked(ask), _) => self.notices.push(NoticeKind::Asked(Box::new(ask.clone()))),
            // The turns that a fork copies end without ever having been ending.
            (Fact::TurnEnded(end), _)
                if state.turn.as_ref().is_some_and(|turn| turn.ending.is_some()) =>
            {
                self.notices.push(NoticeKind::TurnEnded(end.clone()))
            }
            (Fact::Diffed(_), Some(turn)) => self.diffed.push(turn),
            (Fact::Used(usage), _) => self.tokens += usage.last,
            (Fact::ItemEnded(Item { receipt: Some(receipt), .. }), _) => {
                self.unknown_outcomes += u64::from(receipt.effect.outcome == Outcome::Unknown)
            }
            (Fact::Resolved(_, Some(Answer::AcceptPrefix(_))), _) => self.granted = true,
            _ => {}
        }
    }

    pub fn carry_out(mut self, seat: &Seat, state: &State, tree: Option<&Tree>) -> Result<()> {
        self.count();
        if let Some(tree) = tree {
            self.spawned.into_iter().for_each(|child| tree.settle(seat.id, child));
            self.closed.into_iter().for_each(|child| tree.release(child));
            tree.spend(state.origin.lineage.as_ref().map_or(0, |_| self.tokens.total()));
        }
        self.recipients.dedup();
        self.recipients.into_iter().for_each(|recipient| seat.nudge(recipient));
        for kind in self
            .notices
            .into_iter()
            .filter(|_| state.origin.lineage.is_none() && !state.origin.ephemeral)
        {
            drop(seat.world.notices.send(Notice {
                thread: seat.id,
                followed: seat.feed.is_followed(),
                kind,
            }));
        }
        if !self.released.is_empty() || !self.diffed.is_empty() {
            let (world, settings) = (seat.world.clone(), state.settings.clone());
            tokio::task::spawn_blocking(move || {
                failpoint("thread.before_cleanup");
                self.released
                    .iter()
                    .for_each(|spool| world.sandbox.spool(&spool.to_string()).remove());
                self.diffed
                    .iter()
                    .for_each(|turn| snapshot::drop_baseline(&world, &settings.cwd, *turn));
            });
        }
        if self.granted { seat.world.reload_grants() } else { Ok(()) }
    }

    fn count(&self) {
        for notice in &self.notices {
            let end = match notice {
                NoticeKind::TurnEnded(TurnEnd::Completed) => "completed",
                NoticeKind::TurnEnded(TurnEnd::Interrupted) => "interrupted",
                NoticeKind::TurnEnded(_) => "failed",
                NoticeKind::Asked(_) => continue,
            };
            tracing::info!(end, "a turn ended");
            metrics::counter!("selvedge_turns_total", "end" => end).increment(1);
        }
        metrics::counter!("selvedge_tokens_total", "kind" => "input").increment(self.tokens.input);
        metrics::counter!("selvedge_tokens_total", "kind" => "output")
            .increment(self.tokens.output);
        metrics::counter!("selvedge_unknown_outcomes_total").increment(self.unknown_outcomes);
    }
}
