//! What follows a commit, apart from new operations: wake-ups, counters and tidying. All of it can be lost.

use selvedge_core::{
    Result,
    owner::{
        AgentFact, AgentMessage, CallFact, Fact, JobFact, Record, State, ThreadFact, TurnFact,
        call::HostGrant, schedule::ScheduleFact,
    },
    types::*,
};
use selvedge_sandbox::failpoint;

use super::{Ack, context::ThreadContext};
use crate::{
    accounting::tree::{Admission, Tree},
    observer::NoticeKind,
    store::Placement,
};

#[derive(Default)]
pub(super) struct PostCommit {
    pub ack: Ack,
    pub admissions: Vec<Admission>,
    pub decided_at: Millis,
    pub cost_before: Usd,
    spools_before: Vec<SpoolId>,
    recipients: Vec<ThreadId>,
    closed: Vec<ThreadId>,
    notices: Vec<NoticeKind>,
    diffed: Vec<TurnId>,
    tokens: Usage,
    unknown_outcomes: u64,
    has_new_grant: bool,
    had_job: bool,
}

impl PostCommit {
    pub fn new(before: &State) -> Self {
        let ack = Ack { seq_before: before.seq, ..Ack::default() };
        Self {
            ack,
            had_job: before.has_job(),
            cost_before: before.summary().usage.known_cost,
            spools_before: before.calls().spools(),
            ..Self::default()
        }
    }

    pub fn new_spools(&self, after: &State) -> Vec<SpoolId> {
        let mut spools = after.calls().spools();
        spools.retain(|spool| !self.spools_before.contains(spool));
        spools
    }

    /// Picks out of each record what someone outside the thread must hear of.
    pub fn note(&mut self, state: &State, record: &Record) {
        match &record.fact {
            // Other settings rewrite the queued requests that are there already.
            Fact::Thread(ThreadFact::Queued { request })
                if state
                    .queue()
                    .iter()
                    .all(|queued| queued.submission.id != request.submission.id) =>
            {
                self.ack.placement.get_or_insert(Placement::Queued(request.submission.id));
            }
            Fact::Schedule(ScheduleFact::Paused { reason, by_user: false }) => {
                self.notices.push(NoticeKind::SchedulePaused(reason.clone()))
            }
            Fact::Turn(fact) => self.note_turn(state, record.turn.unwrap_or_default(), fact),
            Fact::Agents(AgentFact::Posted { to, message }) => {
                self.recipients.push(*to);
                if *message == AgentMessage::Close {
                    self.closed.push(*to);
                }
            }
            Fact::Call(_, CallFact::Asked { ask, .. } | CallFact::HostAsked { ask })
            | Fact::Agents(AgentFact::DescendantAsked { ask }) => {
                self.notices.push(NoticeKind::Asked(Box::new(Ask::clone(ask))))
            }
            Fact::Call(
                _,
                CallFact::GrantedForGood { .. }
                | CallFact::HostAnswered { grant: HostGrant::Project, .. },
            ) => self.has_new_grant = true,
            Fact::ItemEnded(Item { receipt: Some(receipt), .. }) => {
                self.unknown_outcomes += u64::from(receipt.effect.outcome == Outcome::Unknown)
            }
            Fact::Job(JobFact::Described { usage, .. }) => self.tokens += **usage,
            Fact::Thread(_)
            | Fact::Job(_)
            | Fact::Prompt(_)
            | Fact::Call(..)
            | Fact::Agents(_)
            | Fact::ItemStarted(_)
            | Fact::ItemEnded(_)
            | Fact::Hooks(_)
            | Fact::Goal(_)
            | Fact::Schedule(_)
            | Fact::Workflow(_)
            | Fact::Remote(_) => {}
        }
    }

    fn note_turn(&mut self, state: &State, turn: TurnId, fact: &TurnFact) {
        match fact {
            TurnFact::Started { .. } => _ = self.ack.started.get_or_insert(turn),
            TurnFact::Steered { submission, .. } => {
                self.ack.placement.get_or_insert(Placement::Started(submission.id, turn));
            }
            // The turns that a fork copies end without ever having been ending.
            TurnFact::Ended { end } if state.turn().is_some_and(|turn| turn.ending().is_some()) => {
                self.notices.push(NoticeKind::TurnEnded(end.clone()))
            }
            TurnFact::Diffed { .. } => self.diffed.push(turn),
            TurnFact::Used { usage } => self.tokens += usage.last,
            TurnFact::Entered { .. }
            | TurnFact::Faulted { .. }
            | TurnFact::Planned { .. }
            | TurnFact::StoodStill { .. }
            | TurnFact::Voided
            | TurnFact::Cut { .. }
            | TurnFact::Resumed
            | TurnFact::NearLimit { .. }
            | TurnFact::Dropped { .. }
            | TurnFact::Ending { .. }
            | TurnFact::Ended { .. } => {}
        }
    }

    pub fn carry_out(
        mut self,
        cx: &ThreadContext,
        state: &State,
        tree: Option<&Tree>,
    ) -> Result<Ack> {
        self.count();
        self.tidy(cx, state);
        self.admissions.into_iter().for_each(Admission::confirm);
        let is_agent = state.origin().lineage.is_some();
        if let Some(tree) = tree {
            for child in self.closed {
                tree.release(child);
            }
            tree.cost_with(cx.id, state.summary().counted_cost());
            tree.spend(if is_agent { self.tokens.total() } else { 0 });
        }
        cx.services.today.add(self.tokens.known_cost);
        cx.services.today.settle(cx.id, state.summary().unspent_reservation());
        self.recipients.dedup();
        for recipient in self.recipients {
            cx.wake(recipient);
        }
        if !is_agent && !state.origin().ephemeral {
            let had_job = self.had_job
                || self.notices.iter().any(|notice| matches!(notice, NoticeKind::TurnEnded(_)));
            self.notices.extend((had_job && !state.has_job()).then_some(NoticeKind::JobEnded));
            for kind in self.notices {
                cx.services.observer.give_notice(cx.id, cx.feed.is_followed(), kind);
            }
        }
        cx.waker.serve(cx.id, state, self.decided_at);
        cx.services.clock.boots.note_work(self.decided_at);
        if self.has_new_grant {
            cx.services.reload_grants()?;
        }
        Ok(self.ack)
    }

    /// Removes the spools and baselines that nothing names any more.
    fn tidy(&mut self, cx: &ThreadContext, state: &State) {
        let mut released = std::mem::take(&mut self.spools_before);
        let named = state.calls().spools();
        released.retain(|spool| !named.contains(spool));
        if released.is_empty() && self.diffed.is_empty() {
            return;
        }
        let services = cx.services.clone();
        let diffed = std::mem::take(&mut self.diffed);
        let checkout = state.origin().checkout_owner(cx.id).map(CheckoutId::Own);
        let workspace = services.workspace(cx.id, state.settings().clone(), checkout);
        tokio::task::spawn_blocking(move || {
            failpoint("thread.before_cleanup");
            for spool in released {
                services.spool(spool).remove();
            }
            for turn in diffed {
                workspace.drop_baseline(turn);
            }
        });
    }

    fn count(&self) {
        for notice in &self.notices {
            let end = match notice {
                NoticeKind::TurnEnded(TurnEnd::Completed) => "completed",
                NoticeKind::TurnEnded(TurnEnd::Interrupted) => "interrupted",
                NoticeKind::TurnEnded(_) => "failed",
                NoticeKind::Asked(_) | NoticeKind::JobEnded | NoticeKind::SchedulePaused(_) => {
                    continue;
                }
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
