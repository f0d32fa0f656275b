//! The one writer of a thread's stream: decide, commit, then tell and act.

use std::{
    cell::{Cell, OnceCell},
    sync::Arc,
};

use ractor::ActorRef;
use selvedge_core::{
    Error, Result,
    governor::Governor,
    invalid,
    owner::{self, AgentFact, AgentLimits, AgentMessage, Context, Fact, Input, Spending, State},
    types::{Millis, Submission, Usd},
};
use selvedge_sandbox::failpoint;
use selvedge_storage::{Lease, codec};

use super::{
    Ack, ToThread, context::ThreadContext, dispatcher::Dispatcher, post_commit::PostCommit,
};
use crate::{
    accounting::tree::Tree,
    store::{Commit, Store, failed},
};

const MAIL_AT_ONCE: usize = 64;

/// The outer error is the actor's own failure; the inner one is a refusal.
type Told = Result<Result<Ack>>;

pub(super) struct Writer {
    pub cx: ThreadContext,
    pub state: State,
    pub dispatcher: Dispatcher,
    lease: Option<Lease>,
    /// Once it has a parent or a child.
    tree: Option<Arc<Tree>>,
}

impl Writer {
    pub fn new(cx: ThreadContext, actor: ActorRef<ToThread>) -> Self {
        let dispatcher = Dispatcher::new(cx.clone(), actor);
        Self { cx, state: State::default(), dispatcher, lease: None, tree: None }
    }

    pub async fn load(&mut self) -> Result<()> {
        let store = &self.cx.services.store;
        let id = self.cx.id;
        self.cx.waker.watch_commands(id, Vec::new());
        self.lease = Some(store.lease(id).await?);
        self.state = store.state_at(id, u64::MAX)?;
        self.join_tree()?;
        if let Some(tree) = &self.tree {
            tree.count_in(self.state.children());
        }
        self.cx.services.today.settle(id, self.state.summary().unspent_reservation());
        self.dispatcher.assume_begun_up_to(self.state.seq);
        self.cx.feed.publish(&self.state);
        Ok(())
    }

    fn join_tree(&mut self) -> Result<()> {
        // What a deleted sub-agent has cost still counts.
        let has_relatives = self.state.origin().lineage.is_some() || self.state.has_had_children();
        if self.tree.is_none() && has_relatives {
            self.tree = Some(self.cx.services.tree(self.state.origin().root(self.cx.id))?);
        }
        Ok(())
    }

    pub async fn tell(&mut self, input: Input, blobs: Vec<Vec<u8>>) -> Told {
        if let Input::Submit { request, .. } = &input
            && let Some(repeat) = self.as_repeat(&request.submission)?
        {
            return Ok(repeat);
        }
        self.commit(vec![input], blobs, Vec::new()).await
    }

    /// For an input that nobody waits on. Only a thread that does not exist refuses one.
    pub async fn tell_quietly(&mut self, input: Input) -> Result<()> {
        self.tell(input, Vec::new()).await.map(drop)
    }

    /// The answer to a request that was sent before. It changes nothing, not even the settings.
    fn as_repeat(&self, submission: &Submission) -> Result<Option<Result<Ack>>> {
        let Some(key) = &submission.key else { return Ok(None) };
        let Some((digest, placement)) = self.cx.services.store.placement(self.cx.id, key)? else {
            return Ok(None);
        };
        if digest != codec::fingerprint(&submission.content).map_err(failed)? {
            let reused = format!("the key {key:?} was used for another message; use a new key");
            return Ok(Some(invalid(reused)));
        }
        Ok(Some(Ok(Ack { placement: Some(placement), ..Ack::default() })))
    }

    pub async fn read_mail(&mut self) -> Result<()> {
        loop {
            let mail = self.cx.services.store.mail(self.cx.id, MAIL_AT_ONCE)?;
            if mail.is_empty() {
                return Ok(());
            }
            let (keys, inputs) =
                mail.into_iter().map(|(key, message)| (key, Input::Receive { message })).unzip();
            self.commit(inputs, Vec::new(), keys).await??;
        }
    }

    fn begin<'a>(&self, store: &'a Store) -> Result<Commit<'a>> {
        Ok(Commit::new(store, self.cx.id, self.lease.as_ref().ok_or(Error::Closed)?, &self.state))
    }

    /// The state runs ahead of the log only in here. If the commit fails, the actor dies with it.
    async fn commit(
        &mut self,
        inputs: Vec<Input>,
        blobs: Vec<Vec<u8>>,
        mail: Vec<Vec<u8>>,
    ) -> Told {
        let services = self.cx.services.clone();
        let mut commit = self.begin(&services.store)?;
        let mut after = PostCommit::new(&self.state);
        for input in inputs {
            match self.step(input, &mut commit, &mut after)? {
                Ok(changed) => after.ack.changed |= changed,
                Err(refusal) => return Ok(Err(refusal)),
            }
        }
        for key in mail {
            commit.take_mail(&key);
        }
        for blob in blobs.into_iter().filter(|_| after.ack.changed) {
            commit.put_blob(blob);
        }
        commit.update_rows(&self.state)?;
        for spool in after.new_spools(&self.state) {
            services.spool(spool).issue()?;
            failpoint("thread.after_ticket");
        }
        failpoint("thread.before_commit");
        let operations = commit.sync(self.dispatcher.undispatched(&self.state)).await?;
        failpoint("thread.after_commit");

        self.cx.feed.publish(&self.state);
        let ack = after.carry_out(&self.cx, &self.state, self.tree.as_deref())?;
        self.dispatcher.deploy(&self.state, operations).await?;
        Ok(Ok(ack))
    }

    fn step(
        &mut self,
        input: Input,
        commit: &mut Commit<'_>,
        after: &mut PostCommit,
    ) -> Result<Result<bool>> {
        let services = self.cx.services.clone();
        let thread = self.cx.id;
        let guardrails = services.guardrails();
        let grants = services.grants();
        let time = services.clock.read();
        let tree = self.tree.clone();
        let is_remote = self.state.origin().remote.is_some();
        // Two threads must not both be given the last place in a tree, or the last dollar of a limit.
        let _day_alone = is_remote.then(|| services.today.reserving.lock());
        let _tree_alone = tree.as_ref().map(|tree| tree.reserving.lock());
        let spending = self.spending(after.cost_before, guardrails.max_daily_cost, time.now)?;
        let open_agents = tree.as_ref().map_or(0, |tree| tree.open_agents());
        let cx = Context {
            thread,
            now: time.now,
            standstills: &time.standstills,
            unsynced: &services.clock.boots.unsynced,
            seed: Cell::new(crate::random()),
            governor: Governor {
                rules: &guardrails.rules,
                grants: &grants,
                host: services.policy.as_deref(),
            },
            agents: AgentLimits {
                max_depth: guardrails.max_depth,
                max_tokens: guardrails.max_tree_tokens,
                tokens: self.tree.as_ref().map_or(0, |tree| tree.tokens()),
                roles: &guardrails.roles,
                providers: &guardrails.providers,
                worktrees: &services.home.worktrees(),
                max_open: guardrails.max_agents,
                free_places: guardrails.max_agents.saturating_sub(open_agents).into(),
                fleet_obstacle: &|| services.fleet_obstacle(),
            },
            model_info: &|model| services.model.info(model),
            spending,
            next_by_cron: &|pattern, zone, after| {
                crate::clock::cron::next(pattern, zone, after).ok()
            },
            text_so_far: &|item| Some(self.cx.feed.text(item)?.from(0)),
            project_of: &|folder| services.project_of.as_ref()?(folder),
            thread_exists: &|id| !matches!(services.store.row(id), Ok(None)),
        };
        let failure = OnceCell::new();
        let mut spawned = Vec::new();
        let decided = owner::step(&mut self.state, input, &cx, |state, record| {
            if let Err(error) = commit.append(state, record) {
                drop(failure.set(error));
            }
            if let Fact::Agents(AgentFact::Posted {
                to,
                message: AgentMessage::Spawn { origin, .. },
            }) = &record.fact
                && origin.lineage.is_some()
            {
                spawned.push(*to);
            }
            after.note(state, record);
        });
        if let Some(tree) = &self.tree {
            tree.cost_when_attended(self.state.summary().cost_when_attended);
        }
        if let Some(failure) = failure.into_inner() {
            return Err(failure.into());
        }
        after.decided_at = time.now;
        self.join_tree()?;
        if let Some(tree) = &self.tree {
            after.admissions.extend(spawned.into_iter().map(|child| tree.admit(child)));
        }
        if is_remote {
            let summary = self.state.summary();
            services.today.settle(thread, summary.unspent_reservation());
            if let Some(tree) = &self.tree {
                tree.cost_with(thread, after.cost_before.max(summary.reserved));
            }
        }
        Ok(decided)
    }

    /// `own` is what the thread had cost at its last commit.
    fn spending(&self, own: Usd, max_today: Option<Usd>, now: Millis) -> Result<Spending> {
        let services = &self.cx.services;
        let summary = self.state.summary();
        let mut spending = Spending { own, tree: own, max_today, ..Spending::default() };
        if let Some(tree) = &self.tree {
            let counted = own.max(summary.reserved);
            spending.tree = tree.cost_with(self.cx.id, counted);
            spending.rest_of_tree = spending.tree.saturating_sub(counted);
            spending.tree_when_attended = tree.cost_when_attended(summary.cost_when_attended);
        }
        if max_today.is_some() {
            let spent = services.today.spent(&services.store, now)?;
            spending.today = spent + services.today.reserved_for(|_| true);
            spending.today_without_own_reservation =
                spent + services.today.reserved_for(|thread| thread != self.cx.id);
        }
        Ok(spending)
    }

    pub async fn erase(&mut self) -> Result<()> {
        let services = self.cx.services.clone();
        let mut commit = self.begin(&services.store)?;
        let relatives = commit.erase(&self.state)?;
        commit.sync(()).await?;
        for relative in relatives {
            self.cx.wake(relative);
        }
        if let Some(tree) = &self.tree {
            tree.release(self.cx.id);
        }
        services.today.settle(self.cx.id, Usd::ZERO);
        self.state = State::default();
        self.cx.feed.end(Error::NoSuchThread(self.cx.id));
        Ok(())
    }
}
