//! The built-in tools. Each has a file that says what a model is told of it, what its arguments
//! mean, what it asks for, how it recovers and how it is shown.

mod apply_patch;
mod close_agent;
mod edit_file;
mod exec_command;
mod external_tool;
mod list_agents;
mod merge;
mod read_output;
mod read_skill;
mod request_access;
mod request_user_input;
mod run_check;
mod run_hook;
mod run_task;
mod search_tools;
mod send_input;
mod sleep;
mod spawn_agent;
mod tool;
mod undo;
mod update_goal;
mod update_plan;
mod user_command;
mod view_image;
mod wait_agent;
mod web_fetch;
mod workflow;
mod worktree;
mod write_stdin;

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use self::tool::{Arguments, Offer};
pub use self::{
    exec_command::DEFAULT_OUTPUT_BYTES,
    external_tool::arguments,
    run_check::{Author, CheckTerms, Round},
    tool::{Access, Place, Recover, Scope, Tool, Writes, path_in},
};
use crate::types::{Settings, SystemPrompt, ToolCall, ToolSource, ToolSpec};

pub(crate) use self::search_tools::unwrapped;
pub use self::{
    run_hook::HookTrigger, search_tools::caller_of_found, tool::Need, workflow::StepKind,
};

/// Makes an enum of actions for each of those who carry them out, and the list that models are offered.
macro_rules! actions {
    ($($(#[$doc:meta])* $group:ident as $by:ident { $($file:ident::$name:ident $(from $arguments:ident)?,)* })*) => {
        $(
            $(pub use $file::$name;)*

            $(#[$doc])*
            #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
            pub enum $group {
                $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
            }

            impl $group {
                /// What its tool says of it.
                pub fn tool(&self) -> &dyn Tool {
                    match self { $(Self::$name(action) => action,)* }
                }
            }

            $(impl From<$name> for Action {
                fn from(action: $name) -> Self {
                    Self::$by($group::$name(action))
                }
            })*
        )*

        static OFFERS: LazyLock<Vec<Offer>> =
            LazyLock::new(|| vec![$($($(Offer::of::<$file::$arguments>(),)?)*)*]);
    };
}

// The names of the variants are stored. One with `from` is offered to models, in this order.
actions! {
    /// What touches the world.
    ExecutorAction as Executor {
        exec_command::ExecCommand from Args,
        write_stdin::WriteStdin from Args,
        read_output::ReadOutput from Args,
        apply_patch::ApplyPatch from Args,
        edit_file::EditFile from Args,
        view_image::ViewImage from Args,
        web_fetch::WebFetch from Args,
        search_tools::SearchTools from Args,
        merge::Merge from Args,
        external_tool::ExternalTool,
        run_hook::RunHook,
        read_skill::ReadSkill,
        run_check::RunCheck,
        run_task::RunTask,
        undo::Undo,
        workflow::RunWorkflow,
        user_command::UserCommand,
        worktree::CheckOut,
        worktree::SetUp,
        worktree::CollectWorktree,
        worktree::RemoveWorktree,
        worktree::PublishWork,
        run_check::CollectWork,
        run_check::MakeScratch,
        run_check::RemoveScratch,
        merge::TryMerge,
        merge::DescribeWork,
        merge::MakeCommit,
    }
    /// What changes only the thread's own state, and so cannot be cut short.
    OwnerAction as Owner {
        update_plan::UpdatePlan from UpdatePlan,
        request_user_input::RequestUserInput from Args,
        request_access::RequestAccess from Args,
        sleep::Sleep from Args,
        update_goal::UpdateGoal from Args,
        spawn_agent::SpawnAgent from Args,
        send_input::SendInput from Args,
        wait_agent::WaitAgent from Args,
        close_agent::CloseAgent from Args,
        list_agents::ListAgents from Args,
        workflow::HostStep,
    }
}

/// What a call asks for, once its arguments are understood.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every action is an executor's")]
pub enum Action {
    /// An executor carries it out.
    Executor(ExecutorAction),
    /// The owner carries it out.
    Owner(OwnerAction),
    /// Nothing is carried out.
    Invalid(InvalidCall),
}

/// What is wrong with a call, in words for the model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InvalidCall(pub String);

impl Tool for InvalidCall {
    fn access(&self, _: &Scope<'_>) -> Access {
        Access::INTERNAL.shared()
    }
}

impl Action {
    /// What its tool says of it.
    pub fn tool(&self) -> &dyn Tool {
        match self {
            Self::Executor(action) => action.tool(),
            Self::Owner(action) => action.tool(),
            Self::Invalid(mistake) => mistake,
        }
    }

    /// The command, if it runs one.
    pub fn command(&self) -> Option<&ExecCommand> {
        if let Self::Executor(ExecutorAction::ExecCommand(command)) = self {
            Some(command)
        } else {
            None
        }
    }

    /// The hook, if it runs one.
    pub fn hook(&self) -> Option<&RunHook> {
        if let Self::Executor(ExecutorAction::RunHook(run)) = self { Some(run) } else { None }
    }

    /// The step, if it is one of a workflow.
    pub fn step(&self) -> Option<&HostStep> {
        if let Self::Owner(OwnerAction::HostStep(step)) = self { Some(step) } else { None }
    }

    /// The input, if it types at a session or reads one.
    pub fn typing(&self) -> Option<&WriteStdin> {
        if let Self::Executor(ExecutorAction::WriteStdin(typing)) = self {
            Some(typing)
        } else {
            None
        }
    }
}

/// The tools for working with sub-agents.
pub const AGENT_TOOLS: [&str; 6] =
    ["spawn_agent", "send_input", "wait_agent", "close_agent", "list_agents", "merge_agent"];

/// The built-in tools for a thread that `has` what they need.
pub fn specs(has: impl Fn(Need) -> bool) -> impl Iterator<Item = &'static ToolSpec> {
    OFFERS.iter().filter(move |offer| has(offer.needs)).map(|offer| &offer.spec)
}

pub(crate) fn understand(
    call: &ToolCall,
    system_prompt: Option<&SystemPrompt>,
    settings: &Settings,
) -> Action {
    // The settings may have been narrowed since the model was told of its tools.
    let offered = system_prompt
        .iter()
        .flat_map(|system_prompt| &system_prompt.tools)
        .filter(|tool| settings.offers(&tool.name));
    let Some(tool) = offered.clone().find(|tool| tool.name == call.name) else {
        let names: Vec<_> = offered.map(|tool| tool.name.as_str()).collect();
        let mistake =
            format!("there is no tool {:?}; the tools are {}", call.name, names.join(", "));
        return Action::Invalid(InvalidCall(mistake));
    };
    let built_in = OFFERS
        .iter()
        .find(|offer| offer.spec.name == call.name && tool.source == ToolSource::BuiltIn);
    let understood = arguments(call).and_then(|arguments| match built_in {
        Some(offer) => offer.parse(arguments, &settings.cwd),
        None => Ok(ExternalTool::from(tool).into()),
    });
    understood.unwrap_or_else(|mistake| Action::Invalid(InvalidCall(mistake)))
}
