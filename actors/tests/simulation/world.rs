//! What the actors and the store do around the rules: commit, hand out work, crash and replay.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use fastrand::Rng;
use selvedge_core::{
    governor::Governor,
    owner::{
        self, AgentFact, AgentLimits, AgentMessage, CallFact, Context, Fact, Input, Operation,
        OperationId, OperationKind, PromptFact, Record, State,
    },
    types::*,
};
use selvedge_storage::codec;

use crate::{checkouts::Files, client::Client, outside::Spool, promises};

const MAX_SETTLING_STEPS: usize = 20_000;

pub struct World {
    pub rng: Rng,
    pub now: Millis,
    /// No more faults, crashes or new work.
    pub calm: bool,
    pub threads: BTreeMap<ThreadId, Thread>,
    pub spools: BTreeMap<SpoolId, Spool>,
    /// How often each call that must not be repeated has touched the world.
    pub effects: HashMap<ItemId, u32>,
    /// The messages whose senders were told that they are safe.
    pub acknowledged: Vec<(ThreadId, ItemId)>,
    pub crashes: u64,
    pub most_calls_cut_at_once: usize,
    pub crashes_with_timers: u64,
    standstills: Vec<Range<Millis>>,
    unsynced: Vec<Range<Millis>>,
}

#[derive(Default)]
pub struct Thread {
    /// Each record has been through the codec.
    pub log: Vec<Record>,
    pub mail: VecDeque<AgentMessage>,
    pub client: Client,
    pub files: Files,
    checkpoint: Option<Vec<u8>>,
    pub state: State,
    pub operations: Vec<Running>,
    /// Work that was called off, whose result may still arrive.
    pub stale: Vec<Running>,
    begun_up_to: u64,
    pub last_request: Option<Vec<Arc<Entry>>>,
}

#[derive(Clone)]
pub struct Running {
    pub operation: Operation,
    pub first_attempt: bool,
    pub acted: bool,
    pub drafts: Vec<ItemId>,
    pub closures_run: HashSet<u64>,
    /// How many steps earlier runs of the code had taken.
    pub replayed: Option<u64>,
    pub records_read: u64,
}

impl Thread {
    pub fn records(&self) -> impl Iterator<Item = Record> {
        self.log.iter().cloned()
    }

    pub fn replay(&self, mut state: State, up_to: usize) -> State {
        self.log[state.seq as usize..up_to]
            .iter()
            .for_each(|record| owner::apply(&mut state, record));
        state
    }

    pub fn reconnect(&mut self) {
        self.client.reconnect(&self.log);
    }

    fn recovered(&self) -> State {
        self.replay(
            self.checkpoint.as_ref().map(|bytes| codec::decode(bytes).unwrap()).unwrap_or_default(),
            self.log.len(),
        )
    }

    fn deploy(&mut self, id: ThreadId) {
        let owed: Vec<(OperationId, bool)> = self.state.operations().collect();
        self.stale.extend(
            self.operations
                .extract_if(.., |running| owed.iter().all(|(id, _)| *id != running.operation.id)),
        );
        let begun_up_to = self.begun_up_to;
        for (operation, stop) in owed {
            if let Some(running) =
                self.operations.iter_mut().find(|running| running.operation.id == operation)
            {
                running.operation.stop = stop;
                continue;
            }
            self.begun_up_to = self.begun_up_to.max(operation.since());
            self.operations.push(Running {
                operation: self.state.operation(id, operation).expect("an owed operation has work"),
                first_attempt: operation.since() > begun_up_to,
                acted: false,
                drafts: Vec::new(),
                closures_run: HashSet::new(),
                records_read: 0,
                replayed: None,
            });
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut world = Self {
            rng: Rng::with_seed(seed),
            now: 1,
            calm: false,
            threads: Default::default(),
            spools: Default::default(),
            effects: Default::default(),
            acknowledged: Default::default(),
            crashes: 0,
            most_calls_cut_at_once: 0,
            crashes_with_timers: 0,
            standstills: Vec::new(),
            unsynced: Vec::new(),
        };
        world.create(Origin::default(), Vec::new());
        world
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        !self.calm && self.rng.u32(..times) == 0
    }

    pub fn fresh<Id: From<u128>>(&mut self) -> Id {
        self.rng.u128(..).into()
    }

    pub fn thread(&mut self, id: ThreadId) -> &mut Thread {
        self.threads.entry(id).or_default()
    }

    /// Returns whether the input was acknowledged.
    pub fn tell(&mut self, id: ThreadId, input: Input) -> bool {
        let seed = Cell::new(self.rng.u128(..));
        let is_message = matches!(input, Input::Receive { .. });
        let governor = Governor { rules: &[], grants: &[], host: None };
        let mut info = ModelInfo::default();
        info.input_price = "2".parse().ok();
        info.output_price = "10".parse().ok();
        let cx = Context {
            thread: id,
            now: self.now,
            standstills: &self.standstills,
            unsynced: &self.unsynced,
            seed,
            governor,
            agents: AgentLimits {
                max_depth: 3,
                max_tokens: u64::MAX,
                tokens: 0,
                roles: &BTreeMap::new(),
                providers: &[],
                worktrees: "/trees".as_ref(),
                max_open: usize::MAX,
                free_places: usize::MAX.into(),
                fleet_obstacle: &|| None,
            },
            model_info: &|_| info,
            next_by_cron: &|_, _, after| Some((after / 4000 + 1) * 4000),
            text_so_far: &|_| None,
            project_of: &|_| None,
            thread_exists: &|_| true,
            spending: owner::Spending::default(),
        };
        let state = &mut self.threads.entry(id).or_default().state;
        let mut records = Vec::new();
        let accepted = owner::step(state, input, &cx, |before, record| {
            promises::hold_for_record(before, record);
            records.push(record.clone());
        });
        if accepted.is_err() {
            assert!(records.is_empty(), "a refusal left facts behind");
            return false;
        }
        for record in &records {
            if let Fact::Call(_, CallFact::Intended { spool: Some(spool) }) = record.fact {
                assert!(
                    self.spools.insert(spool, Spool::Ticket).is_none(),
                    "a spool got a second ticket"
                );
            }
        }
        if !records.is_empty() && self.one_in(60) {
            let thread = self.thread(id);
            thread.state = thread.recovered();
            self.crash();
            return false;
        }
        self.commit(id, &records, is_message);
        crate::checkouts::hold_for_verdict(self.thread(id), &records);
        if !records.is_empty() && self.one_in(60) {
            self.crash();
            return false;
        }
        let thread = self.thread(id);
        let first = (thread.log.len() - records.len()) as u64 + 1;
        thread.client.hear((first..).zip(records));
        thread.deploy(id);
        promises::hold_for_jobs(thread);
        true
    }

    fn commit(&mut self, id: ThreadId, records: &[Record], takes_message: bool) {
        if takes_message {
            self.thread(id).mail.pop_front();
        }
        for record in records {
            self.thread(id).log.push(codec::decode(&codec::encode(record).unwrap()).unwrap());
            match &record.fact {
                Fact::Agents(AgentFact::Posted { to, message }) => {
                    self.thread(*to).mail.push_back(message.clone())
                }
                Fact::Prompt(PromptFact::Rewritten { .. } | PromptFact::Repaired { .. }) => {
                    self.thread(id).last_request = None
                }
                _ => {}
            }
        }
        if self.one_in(8) {
            let thread = self.thread(id);
            thread.checkpoint = codec::encode(&thread.state).ok();
        }
    }

    /// All memory is lost. Now and then the power goes too, and with it what the runners had not synced.
    fn crash(&mut self) {
        self.crashes += 1;
        if self.one_in(3) {
            self.spools
                .values_mut()
                .filter(|spool| **spool != Spool::Ticket)
                .for_each(|spool| *spool = Spool::Lost);
            self.unsynced.push(self.now.saturating_sub(2000)..self.now);
        }
        if self.one_in(3) {
            self.stand_still();
        }
        let ids: Vec<_> = self.threads.keys().copied().collect();
        for thread in self.threads.values_mut() {
            assert_eq!(thread.recovered(), thread.state, "replay differs from life");
            let is_call = |it: &&Running| matches!(it.operation.kind, OperationKind::Perform(_));
            let cut = thread.operations.iter().filter(is_call).count();
            self.most_calls_cut_at_once = self.most_calls_cut_at_once.max(cut);
            self.crashes_with_timers +=
                u64::from(thread.state.wake_at().is_some_and(|at| at < self.now + 60_000));
            thread.client.is_connected = false;
            thread.operations = Vec::new();
            thread.stale = Vec::new();
            thread.begun_up_to = thread.state.seq;
        }
        for id in ids {
            // One that only waits stays on disk, until a timer, a message or its command wakes it.
            if self.thread(id).state.needs_actor() {
                self.tell(id, Input::Restarted);
            } else {
                self.thread(id).deploy(id);
            }
        }
    }

    fn stand_still(&mut self) {
        let from = self.now;
        self.now += 100_000;
        self.standstills.push(from..self.now);
    }

    pub fn step(&mut self) {
        self.now += self.rng.u64(..300);
        let id = *self.rng.choice(self.threads.keys()).unwrap();
        match self.rng.u32(..100) {
            0 => self.crash(),
            1 => {
                self.thread(id).operations.retain(|running| running.operation.turn.is_none());
                self.tell(id, Input::Restarted);
            }
            2..6 => {
                if let Some(operation) = self.thread(id).stale.pop() {
                    self.report_late(id, &operation);
                }
            }
            6..20 => self.act_as_user(id),
            20 => self.thread(id).client.is_connected = false,
            21..25 => self.thread(id).reconnect(),
            _ if self.progress() => {}
            _ => self.act_as_user(id),
        }
    }

    /// Lets one thing happen that needs no user. Returns whether there was one.
    fn progress(&mut self) -> bool {
        let busy = self.threads.iter().filter(|(_, it)| {
            !it.operations.is_empty()
                || !it.mail.is_empty()
                || it.state.wake_at().is_some_and(|at| at <= self.now)
        });
        let Some(id) = self.rng.choice(busy.map(|(id, _)| *id).collect::<Vec<_>>()) else {
            return false;
        };
        let operations = self.thread(id).operations.len();
        let message = self.thread(id).mail.front().cloned();
        match (self.rng.usize(..=operations), message) {
            (at, _) if at < operations => self.work(id, at),
            (_, Some(message)) => _ = self.tell(id, Input::Receive { message }),
            _ => _ = self.tell(id, Input::Tick),
        }
        true
    }

    pub fn settle(&mut self) {
        self.calm = true;
        for id in self.schedules() {
            self.tell(id, Input::Schedule { order: owner::schedule::Order::Pause });
        }
        for _ in 0..MAX_SETTLING_STEPS {
            if !self.progress() && !self.decline_one() && !self.mend_one_workflow() {
                let Some(timer) =
                    self.threads.values().filter_map(|thread| thread.state.wake_at()).min()
                else {
                    return;
                };
                self.now = timer;
            }
        }
        panic!("the work never ends");
    }
}
