//! A workflow's steps as its log has them, beside those that its code takes in this run.
//!
//! Receipts are handed to the code one at a time, in the order of the log, and the code runs until it
//! waits before it gets the next. So steps that run side by side end in the same order in every replay.

use std::{
    collections::{HashMap, VecDeque},
    task::{Poll, Waker},
};

use selvedge_core::{
    owner::{CallFact, CallResult, Fact},
    tools::StepKind,
    types::{Body, CallId, Content, Outcome},
};

use crate::host::message::Message;

#[derive(Default)]
pub(crate) struct Journal {
    entries: Vec<Entry>,
    /// How many of those earlier runs opened.
    replayed: u64,
    open: HashMap<CallId, u64>,
    unseen: VecDeque<(u64, Ended)>,
    /// How many receipts have been handed over.
    pub seen: u64,
    /// How many steps the code has taken.
    pub(super) taken: u64,
    /// The steps whose ends it still waits for.
    awaited: HashMap<u64, Awaited>,
    /// Signals that came to a wait which the code has dropped, by name. The next wait gets them.
    unclaimed: HashMap<String, VecDeque<Ended>>,
    pub to_open: Vec<NewStep>,
    pub to_end: Vec<(u64, CallResult)>,
    /// Why the code must not go on.
    pub mismatch: Option<String>,
}

struct Entry {
    word: &'static str,
    name: String,
    is_signal: bool,
    is_acting: bool,
}

#[derive(Default)]
struct Awaited {
    is_effect: bool,
    /// The name of the signal, if it waits for one.
    signal: Option<String>,
    waker: Option<Waker>,
    ended: Option<Ended>,
}

pub(super) struct Ended {
    pub outcome: Outcome,
    pub text: String,
}

pub(crate) struct NewStep {
    pub position: u64,
    pub name: String,
    pub is_clean_up: bool,
    pub wanted: Wanted,
}

pub(crate) enum Wanted {
    Step(StepKind),
    /// Making a request of it takes time, which a replay need not spend.
    Agent(Box<Message>),
}

/// What a step is to do next.
pub(super) enum StepInstruction {
    /// Its intent is committed.
    Act {
        was_cut: bool,
    },
    End(Ended),
}

impl Journal {
    pub fn read(&mut self, fact: Fact) {
        match fact {
            Fact::Call(id, CallFact::Opened { action, .. }) => {
                if let Some(step) = action.step() {
                    self.open.insert(id, step.position);
                    self.entries.push(Entry {
                        word: step.kind.word(),
                        name: step.name.clone(),
                        is_signal: matches!(step.kind, StepKind::Signal { .. }),
                        is_acting: false,
                    });
                }
            }
            Fact::Call(id, CallFact::Intended { .. }) => {
                if let Some(&position) = self.open.get(&id) {
                    self.entries[position as usize].is_acting = true;
                    self.wake(position);
                }
            }
            Fact::ItemEnded(item) => {
                if let (Some(position), Some(receipt), Body::Tool { result, .. }) =
                    (self.open.remove(&item.id), item.receipt, item.body)
                {
                    self.entries[position as usize].is_acting = false;
                    self.unseen.push_back((
                        position,
                        Ended { outcome: receipt.effect.outcome, text: Content::text_of(&result) },
                    ));
                }
            }
            _ => {}
        }
    }

    /// All that has been read so far is of earlier runs.
    pub fn begin(&mut self) {
        self.replayed = self.entries.len() as u64;
    }

    fn wake(&mut self, position: u64) {
        if let Some(waker) =
            self.awaited.get_mut(&position).and_then(|awaited| awaited.waker.take())
        {
            waker.wake();
        }
    }

    /// Returns whether there was a receipt to hand over.
    pub fn hand_over(&mut self) -> bool {
        let Some((position, ended)) = self.unseen.pop_front() else { return false };
        self.seen += 1;
        // A step that the code has yet to take finds its end waiting.
        if position >= self.taken || self.awaited.contains_key(&position) {
            self.awaited.entry(position).or_default().ended = Some(ended);
            self.wake(position);
        } else {
            self.keep_if_signal(position, ended);
        }
        true
    }

    fn keep_if_signal(&mut self, position: u64, ended: Ended) {
        let Entry { name, is_signal, .. } = &self.entries[position as usize];
        if !is_signal || ended.outcome != Outcome::Succeeded {
            return;
        }
        self.unclaimed.entry(name.clone()).or_default().push_back(ended);
        let waiting =
            self.awaited.iter().filter(|(_, awaited)| awaited.signal.as_ref() == Some(name));
        let mut waiting = Vec::from_iter(waiting.map(|(position, _)| *position));
        // The same one must get it in every replay.
        waiting.sort_unstable();
        for position in waiting {
            self.wake(position);
        }
    }

    /// Whether a replay could take up the code where it stands.
    pub fn only_waits(&self) -> bool {
        !self.open.is_empty() && self.awaited.values().all(|awaited| !awaited.is_effect)
    }

    pub(super) fn awaited(&self) -> usize {
        self.awaited.keys().filter(|position| **position < self.taken).count()
    }

    /// The name of the step that an earlier run took next.
    pub(super) fn next_name(&self) -> Option<&str> {
        Some(&self.entries.get(self.taken as usize)?.name)
    }

    pub(super) fn take(&mut self, name: &str, is_clean_up: bool, wanted: Wanted) -> u64 {
        let word = if let Wanted::Step(kind) = &wanted { kind.word() } else { "agent" };
        let position = self.taken;
        let awaited = self.awaited.entry(position).or_default();
        awaited.is_effect = matches!(wanted, Wanted::Step(StepKind::Effect));
        awaited.signal =
            matches!(wanted, Wanted::Step(StepKind::Signal { .. })).then(|| name.into());
        match self.entries.get(position as usize) {
            None => self.to_open.push(NewStep { position, name: name.into(), is_clean_up, wanted }),
            Some(entry) if (entry.word, entry.name.as_str()) == (word, name) => {}
            Some(_) => self.note_mismatch(&format!("has the {word} {name:?}")),
        }
        self.taken += 1;
        position
    }

    /// Notes a mismatch, if the journal has a step where the code does as `instead` says.
    pub fn note_mismatch(&mut self, instead: &str) {
        if let Some(Entry { word, name, .. }) = self.entries.get(self.taken as usize) {
            let number = self.taken + 1;
            self.stall(format!(
                "its step {number} was the {word} {name:?}, and the code now {instead} there; go back to the \
                 old code, or keep that for this workflow behind `changed`"
            ));
        }
    }

    pub(super) fn stall(&mut self, cause: String) {
        self.mismatch.get_or_insert(cause);
    }

    pub(super) fn poll(
        &mut self,
        position: u64,
        may_act: bool,
        waker: &Waker,
    ) -> Poll<StepInstruction> {
        let is_acting = self.entries.get(position as usize).is_some_and(|entry| entry.is_acting);
        let awaited = self.awaited.entry(position).or_default();
        if self.mismatch.is_some() {
            Poll::Pending
        } else if let Some(earlier) =
            awaited.signal.as_ref().and_then(|name| self.unclaimed.get_mut(name)?.pop_front())
        {
            // The step itself is then dropped like the loser of a race.
            Poll::Ready(StepInstruction::End(earlier))
        } else if let Some(ended) = awaited.ended.take() {
            self.awaited.remove(&position);
            Poll::Ready(StepInstruction::End(ended))
        } else if may_act && is_acting {
            Poll::Ready(StepInstruction::Act { was_cut: position < self.replayed })
        } else {
            awaited.waker = Some(waker.clone());
            Poll::Pending
        }
    }

    /// The code has dropped the step, as the loser of a race.
    pub(super) fn abandon(&mut self, position: u64) {
        let Some(awaited) = self.awaited.remove(&position) else { return };
        if let Some(ended) = awaited.ended {
            self.keep_if_signal(position, ended);
        } else if self.to_end.iter().all(|(at, _)| *at != position) {
            let cause = "the workflow dropped the step";
            let result = if awaited.is_effect {
                CallResult::unknown(cause)
            } else {
                CallResult::saying(Outcome::Interrupted, cause)
            };
            self.to_end.push((position, result));
        }
    }
}
