//! What must hold, read from the logs and from the world's own counts.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use selvedge_core::{
    owner::{
        AgentFact, AgentMessage, CallFact, Fact, OperationId, OperationKind, PromptFact, Record,
        Sampling, State, ThreadFact, TurnFact,
    },
    tools::{Action, Writes},
    types::*,
};

use crate::world::{Thread, World};

pub fn hold_for_record(before: &State, record: &Record) {
    match &record.fact {
        Fact::Turn(TurnFact::Started { .. }) => {
            assert_eq!(before.active_turn(), None, "two turns at once")
        }
        Fact::Turn(TurnFact::Ended { .. }) | Fact::Prompt(PromptFact::Responded { .. }) => {
            let turn = before.active_turn().expect("work outside a turn");
            // The user's own command may run while the model answers.
            let may_stay =
                |origin| origin == CallOrigin::User && matches!(record.fact, Fact::Prompt(_));
            assert!(
                before.calls().blocking(turn).all(|call| may_stay(call.origin)),
                "a call was left behind"
            );
        }
        Fact::ItemStarted(Item { body: Body::Report { .. }, .. }) => assert!(
            before
                .operations()
                .all(|(operation, _)| !matches!(operation, OperationId::Turn { .. })),
            "a result cut into a turn"
        ),
        _ => {}
    }
}

/// A call that may write runs alone, sessions apart.
pub fn hold_for_jobs(thread: &Thread) {
    let calls = thread.operations.iter().filter_map(|running| {
        if let OperationKind::Perform(intent) = &running.operation.kind {
            Some(intent)
        } else {
            None
        }
    });
    let calls: Vec<_> = calls.collect();
    let writer = calls.iter().find(|call| {
        let only_looks = call.action.typing().is_some_and(|typing| typing.chars.is_empty());
        call.request.name == "pay"
            || !only_looks && call.action.tool().writes(call.sandbox) != Writes::Nothing
    });
    assert!(writer.is_none() || calls.len() == 1, "{writer:?} does not run alone");
    assert!(calls.len() <= 8, "{} calls run side by side", calls.len());
}

/// The prompt only grows, and each call in it is followed at once by its one result.
pub fn hold_for_request(earlier: Option<Vec<Arc<Entry>>>, request: &Sampling) {
    assert!(
        earlier.is_none_or(|prompt| request.entries.starts_with(&prompt)),
        "the prompt did not only grow"
    );
    assert!(
        matches!(request.entries.first().map(|entry| &**entry), Some(Entry::User(_))),
        "the prompt does not start with the user"
    );
    assert!(request.entries.last().unwrap().parts().is_empty(), "the prompt ends with the model");
    let mut ids = HashSet::new();
    let mut entries = request.entries.iter();
    while let Some(entry) = entries.next() {
        assert!(!matches!(**entry, Entry::Result { .. }), "a result without its call");
        for made in entry.calls() {
            assert!(
                !made.id.is_empty() && ids.insert(&made.id),
                "the call id {:?} is empty or repeated",
                made.id
            );
            assert!(
                matches!(entries.next().map(|entry| &**entry), Some(Entry::Result { call, .. }) if *call == made.id),
                "a call without its result"
            );
        }
    }
}

#[derive(Default)]
struct Tally {
    open: HashSet<ItemId>,
    ended: HashMap<ItemId, Item>,
    asked: HashSet<AskId>,
    queued: HashSet<ItemId>,
    /// The messages that a hook would not have.
    dropped: HashSet<ItemId>,
    received: HashSet<ItemId>,
    delivered: HashSet<ItemId>,
    results_sent: Vec<(ThreadId, ItemId)>,
    actions: HashMap<CallId, Json<Action>>,
    permitted: HashSet<CallId>,
    intended: HashSet<CallId>,
    settings: Json<Settings>,
    owes_result: bool,
    /// It has been interrupted or closed, so its queue and its inbox may wait.
    paused: bool,
    closed: bool,
}

fn tally(thread: &Thread) -> Tally {
    let mut it = Tally::default();
    for record in thread.records() {
        match record.fact {
            Fact::ItemStarted(item) => assert!(
                !it.ended.contains_key(&item.id) && it.open.insert(item.id),
                "an item started twice"
            ),
            Fact::ItemEnded(item) => assert!(
                it.open.remove(&item.id) && it.ended.insert(item.id, item).is_none(),
                "an item ended that was not open"
            ),
            Fact::Call(id, fact) => it.take_call(id, fact),
            Fact::Agents(fact) => it.take_agents(fact),
            Fact::Thread(ThreadFact::Queued { request }) => {
                it.paused &= !it.queued.insert(request.submission.id)
            }
            Fact::Thread(ThreadFact::Unqueued { id }) => assert!(it.queued.remove(&id)),
            Fact::Thread(ThreadFact::Paused) => it.paused = true,
            Fact::Thread(ThreadFact::Configured { settings }) => it.settings = settings,
            Fact::Turn(TurnFact::Dropped { message }) => _ = it.dropped.insert(message),
            Fact::Turn(TurnFact::Steered { .. }) => it.paused = false,
            _ => {}
        }
    }
    it
}

impl Tally {
    fn take_call(&mut self, id: CallId, fact: CallFact) {
        match fact {
            CallFact::Opened { action, .. } => assert!(self.actions.insert(id, action).is_none()),
            CallFact::Asked { ask, .. } | CallFact::HostAsked { ask } => {
                assert!(self.asked.insert(ask.id))
            }
            CallFact::Resolved { ask, .. } => {
                assert!(self.asked.remove(&ask), "an approval was settled twice")
            }
            CallFact::Permitted { permit } => {
                let escalates = self.actions[&id].command().is_some()
                    && permit.sandbox == SandboxMode::DangerFullAccess;
                assert!(
                    !escalates || permit.verdict.by == Decider::Person,
                    "nobody allowed the escalation"
                );
                assert!(permit.verdict.allowed && self.permitted.insert(id));
            }
            CallFact::Intended { .. } => assert!(
                self.permitted.contains(&id) && self.intended.insert(id),
                "an intent without leave, or a second one"
            ),
            _ => {}
        }
    }

    fn take_agents(&mut self, fact: AgentFact) {
        match fact {
            AgentFact::DescendantAsked { ask } => assert!(self.asked.insert(ask.id)),
            AgentFact::DescendantResolved { ask, .. } => assert!(self.asked.remove(&ask)),
            AgentFact::Closed => (self.closed, self.owes_result) = (true, false),
            AgentFact::Received { report } => {
                assert!(self.received.insert(report.id), "a result came twice")
            }
            AgentFact::Delivered { reports } => assert!(
                reports.iter().all(|id| self.received.contains(id) && self.delivered.insert(*id)),
                "a result was delivered twice"
            ),
            AgentFact::Tasked { .. } => self.owes_result = true,
            AgentFact::Posted { to, message: AgentMessage::Result { report } } => {
                assert!(std::mem::take(&mut self.owes_result), "a second result for one task");
                self.results_sent.push((to, report.id));
            }
            AgentFact::Posted { message: AgentMessage::Spawn { settings, origin, .. }, .. } => {
                assert!(
                    settings.sandbox <= self.settings.sandbox
                        && settings.approval == self.settings.approval
                        && origin.depth() <= 3,
                    "a child exceeds its parent"
                )
            }
            AgentFact::Posted { .. } | AgentFact::WorktreeChanged { .. } => {}
        }
    }
}

pub fn hold_at_rest(world: &World) {
    let tallies: HashMap<_, _> =
        world.threads.iter().map(|(id, thread)| (*id, tally(thread))).collect();
    for (id, it) in &tallies {
        assert!(
            !world.threads[id].state.is_unfinished() && it.open.is_empty() && it.asked.is_empty(),
            "{id} is stuck"
        );
        let activity = world.threads[id].state.activity().state;
        assert!(
            matches!(
                activity,
                ActivityState::Done
                    | ActivityState::Failed
                    | ActivityState::Stopped
                    | ActivityState::Blocked
            ),
            "{id} is {activity} for good"
        );
        world.threads[id].client.holds_at_rest(&world.threads[id].log);
        assert!(!it.owes_result, "{id} never answered its parent");
        assert!(
            it.paused || it.closed || it.queued.is_empty() && it.received == it.delivered,
            "{id} sleeps on its input"
        );
        assert!(
            it.results_sent
                .iter()
                .all(|(parent, report)| tallies[parent].received.contains(report)),
            "a result of {id} was lost"
        );
        for receipt in
            it.ended.values().filter_map(|item| item.receipt.as_ref()).filter(|receipt| {
                ["exec_command", "pay", "check", "hook", "step"].contains(&&*receipt.tool)
            })
        {
            let expected = match receipt.effect.outcome {
                Outcome::Succeeded => 1..=1,
                Outcome::Failed if receipt.effect.exit_code.is_some() => 1..=1,
                Outcome::Unknown | Outcome::Interrupted => 0..=1,
                _ => 0..=0,
            };
            assert!(
                expected.contains(world.effects.get(&receipt.call).unwrap_or(&0)),
                "the world disagrees with {receipt:?}"
            );
        }
    }
    for call in world.effects.keys() {
        assert!(
            tallies
                .values()
                .any(|other| other.intended.contains(call) && other.ended[call].receipt.is_some()),
            "{call} acted without an intent or a receipt"
        );
    }
    for (thread, message) in &world.acknowledged {
        assert!(
            (tallies[thread].ended.contains_key(message)
                || tallies[thread].dropped.contains(message))
                != tallies[thread].queued.contains(message),
            "the message {message} was lost or doubled"
        );
    }
}
