//! Goals and schedules: what people do with them, and that each check and each firing happens once.

use selvedge_core::{
    owner::{
        CallFact, Fact, Input, ThreadFact,
        job::{JobFact, Step},
        schedule::{Order, ScheduleFact},
    },
    types::*,
};

use crate::world::{Thread, World};

const MAX_THREADS: usize = 12;

impl World {
    fn goal(&mut self) -> Goal {
        let checks = ["lint", "test"].into_iter().take(self.rng.usize(..3));
        let mut goal = checks.fold(Goal::new("get there"), Goal::until);
        goal.verify.extend(self.one_in(4).then(|| "unseen".into()));
        goal.token_budget = self.one_in(4).then_some(2000);
        goal
    }

    pub fn options(&mut self) -> TurnOptions {
        TurnOptions { goal: self.one_in(6).then(|| self.goal()), ..TurnOptions::default() }
    }

    pub fn about_goal(&mut self) -> Input {
        let mut goal = Box::new(self.goal());
        if self.one_in(6) {
            goal.status = GoalStatus::Paused;
        }
        if self.one_in(5) { Input::ClearGoal } else { Input::SetGoal { goal, settings: None } }
    }

    pub fn schedules(&self) -> Vec<ThreadId> {
        self.threads
            .iter()
            .filter(|(_, it)| it.state.schedule().is_some())
            .map(|(id, _)| *id)
            .collect()
    }

    pub fn use_schedule(&mut self) {
        if let Some(id) = self.schedules().pop() {
            let order =
                self.rng.choice([Order::Pause, Order::Resume, Order::Resume, Order::Run]).unwrap();
            self.tell(id, Input::Schedule { order });
        } else if self.threads.len() < MAX_THREADS {
            let first = self.now + 500;
            let when = self
                .rng
                .choice([When::Every(3), When::Cron("any".into(), "UTC".into()), When::At(first)])
                .unwrap();
            let is_root = |it: &Thread| it.state.exists() && it.state.origin().lineage.is_none();
            let root = self.threads.iter().find(|(_, it)| is_root(it)).map(|(id, _)| *id);
            let thread = root.filter(|_| self.one_in(3));
            let routine = Routine {
                when,
                content: vec![Content::Text("again".into())],
                options: self.options(),
                worktree: thread.is_none() && self.one_in(3),
                from: None,
                thread,
            };
            let added = ScheduleFact::Added { routine: routine.into(), next_at: Some(first) };
            self.create(Origin { is_schedule: true, ..Origin::default() }, vec![added.into()]);
        }
    }
}

pub fn hold_at_rest(world: &World, thread: &Thread) {
    checks_run_once(thread);
    times_fire_once(world, thread);
    assert!(
        thread.state.goal().is_none_or(|goal| goal.status != GoalStatus::Active),
        "a goal is left hanging"
    );
}

/// No check runs unless it is due, and so none runs twice.
fn checks_run_once(thread: &Thread) {
    let mut is_due = false;
    for record in thread.records() {
        match record.fact {
            Fact::Job(JobFact::Due { step }) => is_due = matches!(*step, Step::Check(..)),
            Fact::Call(_, CallFact::Opened { origin: CallOrigin::Check, .. }) => {
                assert!(std::mem::take(&mut is_due), "a check ran that was not due")
            }
            _ => {}
        }
    }
}

/// No run overlaps the last, no time is used twice, and each firing reaches its thread once.
fn times_fire_once(world: &World, schedule: &Thread) {
    let mut runs = Vec::new();
    let mut is_running = false;
    for record in schedule.records() {
        match record.fact {
            Fact::Schedule(ScheduleFact::Fired { run, next_at }) => {
                assert!(!std::mem::replace(&mut is_running, true), "two runs overlap");
                assert!(
                    next_at.is_none_or(|next| next > record.at),
                    "a time that has fired is still due"
                );
                runs.push(run);
            }
            Fact::Schedule(ScheduleFact::Ended { .. }) => is_running = false,
            _ => {}
        }
    }
    assert!(!is_running, "a run never ended");
    for run in &runs {
        let facts: Vec<_> = world.threads[run].records().map(|record| record.fact).collect();
        let is_workflow = facts.iter().any(|fact| matches!(fact, Fact::Workflow(_)));
        let is_start = |pair: &&[Fact]| {
            matches!(
                pair,
                [
                    Fact::Schedule(ScheduleFact::Serving { .. }),
                    Fact::Thread(ThreadFact::Queued { .. })
                ]
            )
        };
        assert_eq!(
            facts.windows(2).filter(is_start).count(),
            runs.iter().filter(|other| *other == run && !is_workflow).count(),
            "a firing was lost or doubled"
        );
    }
}
