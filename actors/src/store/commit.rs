//! One commit of a thread: its records, and the index rows that follow from them.

use selvedge_core::{
    governor::Rule,
    owner::{
        AgentFact, AgentMessage, CallFact, Fact, JobFact, PromptFact, Record, State, ThreadFact,
        TurnFact, agents::MAX_REPORT_BYTES, call::HostGrant, workflow::WorkflowFact,
    },
    types::*,
};
use selvedge_storage::{Batch, Committed, Lease, Scan, Table, codec};

use super::{
    Result, Store,
    tables::{PROJECT_GRANTS, *},
};

const MAX_UNCHECKPOINTED: u64 = 256;

pub(crate) struct Commit<'a> {
    store: &'a Store,
    thread: ThreadId,
    pub(super) batch: Batch,
    row_before: Option<ThreadRow>,
    wants_checkpoint: bool,
}

impl<'a> Commit<'a> {
    /// `state` is the thread as the log has it.
    pub fn new(store: &'a Store, thread: ThreadId, lease: &Lease, state: &State) -> Self {
        let batch = Batch::new(lease);
        let row_before = ThreadRow::of(state);
        Self { store, thread, batch, row_before, wants_checkpoint: false }
    }

    fn at(&self, seq: u64) -> Vec<u8> {
        key(self.thread, &seq.to_be_bytes())
    }

    pub fn put_blob(&mut self, bytes: Vec<u8>) {
        self.batch.put_blob(bytes);
    }

    /// Removes the message that has this key from the thread's mail.
    pub fn take_mail(&mut self, rest: &[u8]) {
        self.batch.remove(MAIL, &key(self.thread, rest));
    }

    /// Appends `record`, which `state` is about to take in.
    pub fn append(&mut self, state: &State, record: &Record) -> Result<()> {
        let seq = state.seq + 1;
        self.batch.append(seq, record)?;
        for digest in record.fact.blobs() {
            self.batch.hold_blob(digest);
        }
        match &record.fact {
            Fact::Thread(fact) => self.index_thread(fact)?,
            Fact::Prompt(fact) => {
                self.wants_checkpoint |= matches!(fact, PromptFact::Rewritten { .. })
            }
            Fact::Turn(fact) => self.index_turn(state, record.at, fact)?,
            Fact::Call(_, fact) => {
                if let CallFact::HostAnswered { host, grant: HostGrant::Project } = fact {
                    self.grant(state, &[host.to_string()], Rule::allow_host(host.clone()))?;
                }
                if let CallFact::GrantedForGood { prefix, decision } = fact {
                    self.grant(state, prefix, Rule::prefix(*decision, prefix))?;
                }
            }
            Fact::Agents(fact) => self.index_agents(seq, fact)?,
            Fact::Job(JobFact::Described { usage, .. }) if usage.total() > 0 => {
                self.charge(state, record.at, **usage)?;
            }
            Fact::Hooks(_) | Fact::Goal(_) | Fact::Job(_) | Fact::Remote(_) => {}
            // Each waking would otherwise replay the whole journal twice.
            Fact::Workflow(fact) => {
                self.wants_checkpoint |=
                    *fact == WorkflowFact::Suspended && seq > MAX_UNCHECKPOINTED
            }
            // A schedule is never compacted, and its state is small.
            Fact::Schedule(_) => self.wants_checkpoint |= state.schedule().is_some(),
            Fact::ItemStarted(_) if record.fact.is_item_outside_turns() => {}
            Fact::ItemStarted(_) => self.batch.put(ITEMS, &self.at(seq), &0u64)?,
            Fact::ItemEnded(item) => {
                if let Some(open) = state.open_item(item.id).filter(|open| open.is_listed) {
                    self.batch.put(ITEMS, &self.at(open.seq), &seq)?;
                }
            }
        }
        Ok(())
    }

    /// Stores an "always allow" rule for the thread's project, or for every project if it has none.
    fn grant(&mut self, state: &State, prefix: &[String], rule: Rule) -> Result<()> {
        let Some(project) = &state.settings().project.root else {
            return Ok(self.batch.put(GRANTS, &grant_key(prefix), &rule)?);
        };
        let project_digest = blake3::hash(project.as_os_str().as_encoded_bytes());
        let key = [grant_key(prefix), project_digest.into()].concat();
        Ok(self.batch.put(PROJECT_GRANTS, &key, &(project, rule))?)
    }

    fn index_thread(&mut self, fact: &ThreadFact) -> Result<()> {
        if let ThreadFact::Queued { request } = fact {
            self.place(&request.submission, Placement::Queued(request.submission.id))?;
        }
        if let ThreadFact::Reverted { first } = fact {
            self.remove_from(TURNS, &first.to_be_bytes())?;
            self.remove_from(ITEMS, &first.to_be_bytes())?;
        }
        Ok(())
    }

    fn index_turn(&mut self, state: &State, at: Millis, fact: &TurnFact) -> Result<()> {
        let seq = state.seq + 1;
        if let TurnFact::Started { id, .. } = fact {
            self.batch.put(
                TURNS,
                &self.at(seq),
                &TurnRow { id: *id, started_at: at, ended: None },
            )?;
        }
        let Some(turn) = state.turn() else { return Ok(()) };
        if let TurnFact::Steered { submission, .. } = fact {
            self.place(submission, Placement::Started(submission.id, turn.id))?;
        }
        if let TurnFact::Used { usage } = fact {
            self.charge(state, at, usage.last)?;
        }
        if let TurnFact::Ended { end } = fact {
            let ended = Some(TurnEnded { end: end.clone(), seq, at });
            let row = TurnRow { id: turn.id, started_at: turn.started_at, ended };
            self.batch.put(TURNS, &self.at(turn.seq), &row)?;
        }
        Ok(())
    }

    fn charge(&mut self, state: &State, at: Millis, usage: Usage) -> Result<()> {
        let origin = state.origin();
        let charge = Charge {
            at,
            thread: self.thread,
            root: origin.root(self.thread),
            project: origin.worktree_of().unwrap_or(&state.settings().cwd).into(),
            model: state.model().clone(),
            usage,
        };
        let key = [&at.to_be_bytes()[..], &self.at(state.seq + 1)].concat();
        Ok(self.batch.put(CHARGES, &key, &Json::from(charge))?)
    }

    fn index_agents(&mut self, seq: u64, fact: &AgentFact) -> Result<()> {
        if let AgentFact::Posted { to, message } = fact {
            self.post(*to, seq, message)?;
        }
        if let AgentFact::Received { report } = fact
            && report.text.len() > MAX_REPORT_BYTES
        {
            self.batch.put_blob(report.text.clone().into_bytes());
        }
        Ok(())
    }

    fn post(&mut self, to: ThreadId, seq: u64, message: &AgentMessage) -> Result<()> {
        if let AgentMessage::Spawn { origin, .. } = message
            && origin.lineage.is_some()
        {
            self.batch.put(TREES, &key(origin.root(to), &key(to, b"")), &MemberRow::default())?;
        }
        Ok(self.batch.put(MAIL, &key(to, &self.at(seq)), message)?)
    }

    fn place(&mut self, submission: &Submission, placement: Placement) -> Result<()> {
        let Some(sent_under) = &submission.key else { return Ok(()) };
        // A queued message may have been edited; what is sent again is the original.
        let digest = match self.store.placement(self.thread, sent_under)? {
            Some((first, _)) => first,
            None => codec::fingerprint(&submission.content)?,
        };
        Ok(self.batch.put(KEYS, &key(self.thread, sent_under.as_bytes()), &(digest, placement))?)
    }

    fn remove_from(&mut self, table: Table, first: &[u8]) -> Result<()> {
        let own = key(self.thread, b"");
        for rest in self.store.log.keys(table, Scan { from: Some(first), ..Scan::all(&own) })? {
            self.batch.remove(table, &key(self.thread, &rest));
        }
        Ok(())
    }

    /// Brings the thread's own rows up to `state`.
    pub fn update_rows(&mut self, state: &State) -> Result<()> {
        if self.row_before.as_ref().map_or(0, |row| row.seq) == state.seq {
            return Ok(());
        }
        let (own, Some(row)) = (key(self.thread, b""), ThreadRow::of(state)) else { return Ok(()) };
        self.replace_marks(row.marks(self.thread))?;
        self.batch.put(THREADS, &own, &row)?;
        if let Some(lineage) = &row.origin.lineage {
            let member =
                MemberRow { tokens: row.summary.usage.total(), closed: row.summary.closed };
            self.batch.put(TREES, &key(lineage.root, &own), &member)?;
        }
        match UnfinishedRow::of(state) {
            Some(unfinished) => self.batch.put(UNFINISHED, &own, &unfinished)?,
            None => self.batch.remove(UNFINISHED, &own),
        }
        if self.wants_checkpoint
            && self.batch.put(CHECKPOINTS, &own, &(CHECKPOINT_VERSION, state)).is_err()
        {
            tracing::warn!("the state is too large for a checkpoint, so loading will take longer");
        }
        Ok(())
    }

    fn replace_marks(&mut self, new: Vec<(Table, Vec<u8>)>) -> Result<()> {
        let old = self.row_before.as_ref().map(|row| row.marks(self.thread)).unwrap_or_default();
        for (table, key) in old.iter().filter(|mark| !new.contains(mark)) {
            self.batch.remove(*table, key);
        }
        for (table, key) in new.iter().filter(|mark| !old.contains(mark)) {
            self.batch.put(*table, key, &())?;
        }
        Ok(())
    }

    /// Removes all that there is of the thread, and writes to its relatives, who are returned.
    pub fn erase(&mut self, state: &State) -> Result<Vec<ThreadId>> {
        let thread = self.thread;
        let own = key(self.thread, b"");
        let mut mail = Vec::new();
        if let Some(lineage) = &state.origin().lineage {
            mail.push((lineage.parent, AgentMessage::Gone { child: thread }));
            self.batch.remove(TREES, &key(lineage.root, &own));
            if self.store.row(lineage.root)?.is_some() {
                let usage = state.summary().usage;
                let place = key(lineage.root, &[super::DELETED_MEMBER, &own].concat());
                self.batch.put(KEYS, &place, &(usage.known_cost, usage.total()))?;
            }
        }
        for (member, _) in self.store.members(thread)? {
            mail.push((member, AgentMessage::Orphaned));
        }
        for (to, message) in &mail {
            self.post(*to, state.seq + 1, message)?;
        }
        for table in [MAIL, TURNS, ITEMS, KEYS, TREES] {
            self.remove_from(table, b"")?;
        }
        for table in [THREADS, UNFINISHED, CHECKPOINTS] {
            self.batch.remove(table, &own);
        }
        self.replace_marks(Vec::new())?;
        self.batch.erase_stream();
        Ok(mail.into_iter().map(|(to, _)| to).collect())
    }

    /// Makes it all durable, and hands back `consequence` with the proof of that.
    pub async fn sync<T>(self, consequence: T) -> Result<Committed<T>> {
        Ok(self.store.log.commit(self.batch, consequence).await?)
    }
}
