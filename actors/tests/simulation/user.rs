//! People, who do anything at any time.

use selvedge_core::{
    owner::{Fact, Input, Route, State, TurnFact},
    tools::Undo,
    types::*,
};

use crate::world::World;

impl World {
    fn settings(&mut self) -> Box<Settings> {
        let mut settings = Settings::new("/work");
        settings.model = ModelName::new("any", self.rng.choice(["small", "large"]).unwrap());
        settings.fallbacks =
            self.one_in(2).then(|| ModelName::new("any", "spare")).into_iter().collect();
        settings.approval = self
            .rng
            .choice([ApprovalPolicy::Never, ApprovalPolicy::OnRequest, ApprovalPolicy::Untrusted])
            .unwrap();
        settings.sandbox =
            if self.one_in(4) { SandboxMode::ReadOnly } else { SandboxMode::WorkspaceWrite };
        settings.max_retries = self.rng.choice([Some(2), None]).unwrap();
        settings.turn_budget.model_calls = Some(self.rng.u64(2..30));
        settings.turn_budget.cost = self.one_in(5).then(|| "0.005".parse().unwrap());
        settings.turn_budget.seconds = self.one_in(5).then_some(5);
        if self.one_in(5) {
            let events = [
                HookEvent::SessionStart,
                HookEvent::UserPromptSubmit,
                HookEvent::PreToolUse,
                HookEvent::PostToolUse,
                HookEvent::Stop,
                HookEvent::PreCompact,
            ];
            settings.project.hooks = vec![Hook::new(self.rng.choice(events).unwrap(), "hook")];
        }
        settings.project.setup = self.one_in(3).then(|| "set up".into());
        settings.hosts.ask = true;
        settings.planning = self.one_in(10);
        settings.thread_budget.cost = self.one_in(5).then(|| "5".parse().unwrap());
        Box::new(settings)
    }

    pub fn create(&mut self, origin: Origin, past: Vec<Fact>) {
        let id = self.fresh();
        let settings = self.settings();
        while !self.tell(
            id,
            Input::Create {
                origin: origin.clone(),
                settings: settings.clone(),
                past: past.clone(),
            },
        ) {}
    }

    pub fn reply_to(&mut self, ask: &Ask) -> Answer {
        match &ask.subject {
            _ if self.one_in(4) => {
                self.rng.choice([Answer::Decline, Answer::Decline, Answer::Cancel]).unwrap()
            }
            Subject::Questions(_) => Answer::Replies([("q".into(), vec!["this".into()])].into()),
            Subject::Command { prefix: Some(prefix), .. } if self.one_in(4) => {
                Answer::AcceptPrefix(prefix.clone())
            }
            _ => self.rng.choice([Answer::Accept, Answer::AcceptForSession]).unwrap(),
        }
    }

    pub fn submit(&mut self, id: ThreadId, route: Route) {
        let submission = Submission::new(self.fresh(), None, vec![Content::Text("do it".into())]);
        let mut request = UserRequest::from(submission.clone());
        request.options = self.options().into();
        request.settings = self.one_in(5).then(|| (*self.settings()).into());
        if self.tell(id, Input::Submit { request, route }) {
            self.acknowledged.push((id, submission.id));
        }
    }

    fn answer(&mut self, ask: &Ask, answer: Answer) {
        self.tell(ask.thread, Input::Answer { ask: ask.id, answer, by: Decider::Person });
    }

    /// Returns whether anything waited for a person.
    pub fn decline_one(&mut self) -> bool {
        let waiting = self.threads.values().find_map(|thread| thread.state.asks().first().cloned());
        waiting.inspect(|ask| self.answer(ask, Answer::Decline)).is_some()
    }

    /// The state just before one of the thread's turns.
    fn earlier(&mut self, id: ThreadId) -> Option<State> {
        let starts: Vec<_> = self
            .thread(id)
            .records()
            .enumerate()
            .filter(|(_, record)| matches!(record.fact, Fact::Turn(TurnFact::Started { .. })))
            .map(|(at, _)| at)
            .collect();
        self.rng.choice(starts).map(|at| self.thread(id).replay(State::default(), at))
    }

    pub fn act_as_user(&mut self, id: ThreadId) {
        let turn = self.thread(id).state.active_turn();
        let ask = self.thread(id).state.asks().first().cloned();
        let queued = self.acknowledged.last().map(|sent| sent.1).unwrap_or_default();
        let input = match (self.rng.u32(..50), turn, ask) {
            (0..16, _, Some(ask)) => {
                let answer = self.reply_to(&ask);
                return self.answer(&ask, answer);
            }
            (0..10, ..) => return self.submit(id, Route::Start),
            (10..13, Some(turn), _) => return self.submit(id, Route::Steer(turn)),
            (10..16, ..) => return self.submit(id, Route::Queue),
            (16 | 17, ..) => Input::Interrupt { turn },
            (18, ..) => Input::Halt,
            (19, ..) => Input::Compact,
            (20, ..) => Input::Retry { settings: self.one_in(3).then(|| self.settings()) },
            (21, ..) => Input::Configure { settings: self.settings() },
            (22 | 23, ..) => self.earlier(id).map_or(Input::Tick, |state| Input::Revert {
                first: state.seq + 1,
                prompt: state.into_prompt_facts(),
            }),
            (24, ..) => {
                let past = self.earlier(id).map(State::into_prompt_facts);
                return self.create(
                    Origin { forked_from: Some(id), ..Origin::default() },
                    past.unwrap_or_default(),
                );
            }
            (25, ..) => Input::StopSession { session: None },
            (26, ..) => Input::StartQueued { id: None },
            (27, ..) => Input::Reorder { order: vec![queued] },
            (28, ..) => Input::EditQueued {
                id: queued,
                content: vec![Content::Text("do this instead".into())],
            },
            (29, ..) => {
                Input::Answer { ask: self.fresh(), answer: Answer::Accept, by: Decider::Person }
            }
            (30, ..) => Input::Abort { cause: "its turn keeps crashing".into() },
            (33..36, ..) => self.about_goal(),
            (36 | 37, ..) => return self.use_schedule(),
            (38..42, ..) => return self.use_workflow(),
            (42, ..) => Input::Shell { id: self.fresh(), command: "ls".into(), timeout_ms: None },
            (43, ..) if self.threads.len() < 4 => {
                let remote = Some(Remote { label: "big".into(), ..Remote::default() });
                return self.create(
                    Origin { remote, checkout_of: Some("/work".into()), ..Origin::default() },
                    Vec::new(),
                );
            }
            (44 | 45, ..) if self.threads.len() < 6 => return self.start_job(),
            (44..50, ..) => return self.use_job(),
            (31, ..) => Input::Call {
                id: self.fresh(),
                action: Box::new(Undo { diffs: Vec::new(), folder: None }.into()),
            },
            _ => self
                .rng
                .choice([Input::Name { name: "a name".into() }, Input::Archive { archived: true }])
                .unwrap(),
        };
        self.tell(id, input);
    }
}
