//! What must hold, read from the logs and from the world's own counts.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use selvedge_actors::{
    event::*,
    owner::{Sampling, State},
};

use crate::world::{Thread, World};

pub fn hold_for_record(before: &State, record: &Record) {
    match &record.fact {
        Fact::TurnStarted(..) => assert_eq!(before.active_turn(), None, "two turns at once"),
        Fact::TurnEnded(_) | Fact::Intended(_) | Fact::Responded(_) => {
            assert!(before.active_turn().is_some(), "work outside a turn")
        }
        Fact::ItemStarted(Item { body: Body::Report { .. }, .. }) => assert!(
            before
                .tickets()
                .all(|(ticket, _)| !matches!(ticket, selvedge_actors::owner::Ticket::Turn(_))),
            "a result cut into a turn"
        ),
        _ => {}
    }
}

/// The prompt only grows, and each call in it is followed at once by its one result.
pub fn hold_for_request(earlier: Option<(Briefing, Vec<Arc<Entry>>)>, request: &Sampling) {
    assert!(
        earlier.is_none_or(|(_, prompt)| request.prompt.starts_with(&prompt)),
        "the prompt did not only grow"
    );
    assert!(
        matches!(request.prompt.first().map(|entry| &**entry), Some(Entry::User(_))),
        "the prompt does not start with the user"
    );
    assert!(request.prompt.last().unwrap().parts().is_empty(), "the prompt ends with the model");
    let (mut ids, mut entries) = (HashSet::new(), request.prompt.iter());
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
    received: HashSet<ItemId>,
    delivered: HashSet<ItemId>,
    results_sent: Vec<(ThreadId, ItemId)>,
    intended: HashSet<ItemId>,
    owes_result: bool,
    /// It has been interrupted or closed, so its queue and its inbox may wait.
    paused: bool,
    closed: bool,
}

fn tally(thread: &Thread) -> Tally {
    let (mut it, mut call, mut allowed, mut settings) =
        (Tally::default(), ItemId::default(), false, Json::default());
    let mut is_command = false;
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
            Fact::Asked(ask) => assert!(it.asked.insert(ask.id)),
            Fact::Resolved(id, _) => assert!(it.asked.remove(&id), "an approval was settled twice"),
            Fact::Began(id, action) => {
                (call, allowed, is_command) = (id, false, matches!(*action, Action::Exec(_)))
            }
            Fact::Permitted(permit) => {
                allowed = permit.verdict.allowed;
                assert!(
                    !is_command
                        || permit.sandbox < SandboxMode::DangerFullAccess
                        || matches!(permit.verdict.by, Decider::Person | Decider::Host),
                    "nobody allowed the escalation"
                );
            }
            Fact::Intended(_) => assert!(
                allowed && it.intended.insert(call),
                "an intent without leave, or a second one"
            ),
            Fact::Queued(submission) => it.paused &= !it.queued.insert(submission.id),
            Fact::Unqueued(id) => assert!(it.queued.remove(&id)),
            Fact::Steered(_) => it.paused = false,
            Fact::Paused => it.paused = true,
            Fact::Closed => (it.closed, it.owes_result) = (true, false),
            Fact::Received(report) => assert!(it.received.insert(report.id), "a result came twice"),
            Fact::Delivered(ids) => assert!(
                ids.iter().all(|id| it.received.contains(id) && it.delivered.insert(*id)),
                "a result was delivered twice"
            ),
            Fact::Tasked(_) => it.owes_result = true,
            Fact::Posted(parent, Letter::Result(report)) => {
                assert!(std::mem::take(&mut it.owes_result), "a second result for one task");
                it.results_sent.push((parent, report.id));
            }
            Fact::Configured(now) => settings = now,
            Fact::Posted(_, Letter::Spawn { settings: child, origin, .. }) => {
                assert!(
                    child.sandbox <= settings.sandbox
                        && child.approval == settings.approval
                        && origin.lineage.as_ref().unwrap().depth <= 3,
                    "a child exceeds its parent"
                );
            }
            _ => {}
        }
    }
    it
}

pub fn hold_at_rest(world: &World) {
    let tallies: HashMap<_, _> =
        world.threads.iter().map(|(id, thread)| (*id, tally(thread))).collect();
    for (id, it) in &tallies {
        assert!(
            !world.threads[id].state.is_unfinished() && it.open.is_empty() && it.asked.is_empty(),
            "{id} is stuck"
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
        for receipt in it
            .ended
            .values()
            .filter_map(|item| item.receipt.as_ref())
            .filter(|receipt| ["exec_command", "pay"].contains(&&*receipt.tool))
        {
            let expected = match receipt.effect.outcome {
                Outcome::Succeeded => 1..=1,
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
                .any(|it| it.intended.contains(call) && it.ended[call].receipt.is_some()),
            "{call} acted without an intent or a receipt"
        );
    }
    for (thread, message) in &world.acknowledged {
        assert!(
            tallies[thread].ended.contains_key(message) != tallies[thread].queued.contains(message),
            "the message {message} was lost or doubled"
        );
    }
}
