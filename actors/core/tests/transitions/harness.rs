//! One thread with no world around it. A test plays the user, the model and the executors.

use std::{cell::Cell, collections::BTreeMap};

use selvedge_core::{
    governor::Governor,
    owner,
    tools::{Action, ExecutorAction},
};
use selvedge_policy::Enforced;
use serde_json::Value;

pub use selvedge_core::{owner::*, types::*};
pub use serde_json::json;

const TOOLS: [&str; 6] = [
    "exec_command",
    "update_plan",
    "update_goal",
    "spawn_agent",
    "close_agent",
    "request_user_input",
];

pub struct Harness {
    pub state: State,
    pub now: Millis,
    /// The facts since the test last looked, each as `Machine::Fact`.
    facts: Vec<String>,
    steps: u128,
}

/// `Turn(Started { .. })` is `Turn::Started`, and `Call(id, Opened { .. })` is `Call::Opened`.
fn name_of(fact: &Fact) -> String {
    let text = match fact {
        Fact::Call(_, fact) => format!("Call({fact:?}"),
        other => format!("{other:?}"),
    };
    Vec::from_iter(text.split(|character: char| !character.is_alphabetic()).take(2)).join("::")
}

impl Harness {
    pub fn new() -> Self {
        Self::with(Origin::default(), Settings::new("/work"), Vec::new())
    }

    pub fn with(origin: Origin, settings: Settings, past: Vec<Fact>) -> Self {
        let mut harness = Self { state: State::default(), now: 1000, facts: Vec::new(), steps: 0 };
        harness.tell(Input::Create { origin, settings: Box::new(settings), past });
        harness
    }

    /// A thread whose model is being asked, with no fact left to look at.
    pub fn sampling() -> Self {
        let mut harness = Self::new();
        harness.send("go").gather().forget();
        harness
    }

    pub fn try_tell(&mut self, input: Input) -> selvedge_core::Result<bool> {
        self.steps += 1;
        let context = Context {
            thread: 1.into(),
            now: self.now,
            standstills: &[],
            unsynced: &[],
            seed: Cell::new(self.steps << 32),
            governor: Governor { rules: &[], grants: &[], host: None },
            agents: AgentLimits {
                max_depth: 3,
                max_tokens: u64::MAX,
                tokens: 0,
                roles: &BTreeMap::new(),
                providers: &[],
                worktrees: "/checkouts".as_ref(),
                max_open: 1,
                free_places: Cell::new(1),
                fleet_obstacle: &|| None,
            },
            model_info: &|_| ModelInfo::default(),
            next_by_cron: &|_, _, _| None,
            thread_exists: &|_| true,
            project_of: &|_| None,
            text_so_far: &|_| None,
            spending: Spending::default(),
        };
        owner::step(&mut self.state, input, &context, |_, record| {
            self.facts.push(name_of(&record.fact))
        })
    }

    pub fn tell(&mut self, input: Input) -> &mut Self {
        self.try_tell(input).unwrap();
        self
    }

    pub fn submit(&mut self, text: &str, options: TurnOptions, route: Route) -> &mut Self {
        let submission = Submission::new(self.steps.into(), None, vec![Content::Text(text.into())]);
        let request = UserRequest { options: options.into(), ..submission.into() };
        self.tell(Input::Submit { request, route })
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.submit(text, TurnOptions::default(), Route::Start)
    }

    pub fn wait(&mut self, ms: Millis) -> &mut Self {
        self.now += ms;
        self.tell(Input::Tick)
    }

    /// The first thing that it owes the world.
    pub fn owed(&self) -> Option<Operation> {
        self.state.operation(1.into(), self.state.operations().next()?.0)
    }

    /// What the executor of that is to do.
    pub fn action(&self) -> Option<ExecutorAction> {
        let (OperationKind::Perform(intent) | OperationKind::Inspect(intent)) = self.owed()?.kind
        else {
            return None;
        };
        if let Action::Executor(action) = &*intent.action { Some(action.clone()) } else { None }
    }

    pub fn report(&mut self, result: impl Into<OperationResult>) -> &mut Self {
        let operation = self.owed().expect("nothing is owed").id;
        self.tell(Input::Report { operation, result: result.into() })
    }

    pub fn is_sampling(&self) -> bool {
        self.owed().is_some_and(|owed| matches!(owed.kind, OperationKind::Sample(_)))
    }

    pub fn gather(&mut self) -> &mut Self {
        let offer = |name: &str| OfferedTool {
            name: name.into(),
            source: ToolSource::BuiltIn,
            recovery: Recovery::Unknown,
            read_only: false,
        };
        let system_prompt =
            SystemPrompt::new(blake3::hash(b"prompt"), 100, TOOLS.map(offer).into());
        self.report(OperationResult::Gathered { system_prompt, warnings: Vec::new() })
    }

    pub fn respond(&mut self, response: Response) -> &mut Self {
        assert!(self.is_sampling(), "the model is not being asked: {:?}", self.owed());
        self.report(OperationResult::Responded { response, drafts: Vec::new() })
    }

    pub fn say(&mut self, text: &str) -> &mut Self {
        self.respond(Response::new([Said::Text(text.into())]))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> &mut Self {
        self.respond(Response::new([Said::Call(ToolCall::new("", tool, arguments.to_string()))]))
    }

    pub fn exit_with(&mut self, code: i32) -> &mut Self {
        let mut result = CallResult::saying(
            if code == 0 { Outcome::Succeeded } else { Outcome::Failed },
            "its output",
        );
        result.effect.exit_code = Some(code);
        result.effect.enforced = Some(Enforced::UNCONFINED);
        self.report(result)
    }

    pub fn answer(&mut self, answer: Answer) -> &mut Self {
        let ask = self.state.asks()[0].id;
        self.tell(Input::Answer { ask, answer, by: Decider::Person })
    }

    pub fn forget(&mut self) -> &mut Self {
        self.facts.clear();
        self
    }

    /// The facts of one machine since the test last looked.
    pub fn facts_of(&mut self, machine: &str) -> Vec<String> {
        let own = |fact: String| Some(fact.strip_prefix(machine)?.strip_prefix("::")?.into());
        self.facts.drain(..).filter_map(own).collect()
    }

    pub fn last_end(&self) -> Option<TurnEnd> {
        self.state.summary().last_end.clone()
    }
}
