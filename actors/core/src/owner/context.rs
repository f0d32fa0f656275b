use std::{cell::Cell, collections::BTreeMap, ops::Range, path::Path};

use crate::{
    governor::Governor,
    types::{Millis, ModelInfo, ModelName, Role, ThreadId, Usd},
};

/// What a decision may depend on, beside the state.
pub struct Context<'a> {
    /// The thread.
    pub thread: ThreadId,
    /// The time.
    pub now: Millis,
    /// The times at which the machine slept or no runtime ran.
    pub standstills: &'a [Range<Millis>],
    /// The times whose writes may not have reached the disk before the machine went down.
    pub unsynced: &'a [Range<Millis>],
    /// The source of new ids. It advances with each.
    pub seed: Cell<u128>,
    /// The rules.
    pub governor: Governor<'a>,
    /// What holds for sub-agents.
    pub agents: AgentLimits<'a>,
    /// What is known of a model.
    pub model_info: &'a dyn Fn(&ModelName) -> ModelInfo,
    /// The first time of a cron pattern, in a time zone, after this one.
    pub next_by_cron: &'a dyn Fn(&str, &str, Millis) -> Option<Millis>,
    /// Whether there is such a thread.
    pub thread_exists: &'a dyn Fn(ThreadId) -> bool,
    /// The project of a folder, as it is trusted now, if the host knows of projects.
    pub project_of: &'a dyn Fn(&std::path::Path) -> Option<crate::types::Project>,
    /// What people have been shown of a message that is still being written.
    pub text_so_far: &'a dyn Fn(crate::types::ItemId) -> Option<String>,
    /// What has been spent.
    pub spending: Spending,
}

/// Dollars, as of the thread's last commit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spending {
    /// By the thread itself.
    pub own: Usd,
    /// By its whole tree.
    pub tree: Usd,
    /// By the rest of its tree, with what is reserved for their work on other machines.
    pub rest_of_tree: Usd,
    /// What that was when a person last spoke to its root.
    pub tree_when_attended: Usd,
    /// By all threads, today, with what is set aside for work on other machines.
    pub today: Usd,
    /// The same, without what is reserved for this thread.
    pub today_without_own_reservation: Usd,
    /// The limit on that.
    pub max_today: Option<Usd>,
}

/// What holds for the sub-agents of a thread's tree.
pub struct AgentLimits<'a> {
    /// How deep they may nest.
    pub max_depth: u32,
    /// The most tokens that they may use together.
    pub max_tokens: u64,
    /// The tokens that they have used.
    pub tokens: u64,
    /// The roles that they can be given.
    pub roles: &'a BTreeMap<String, Role>,
    /// The providers that a model may name for one.
    pub providers: &'a [String],
    /// The folder in which their worktrees are made.
    pub worktrees: &'a Path,
    /// The most that may be open in the tree.
    pub max_open: usize,
    /// How many more fit. It counts down within one step; the facts of the spawns take the places.
    pub free_places: Cell<usize>,
    /// Why no work can be sent to other machines, if that is so.
    pub fleet_obstacle: &'a dyn Fn() -> Option<String>,
}

impl Context<'_> {
    pub(super) fn fresh<Id: From<u128>>(&self) -> Id {
        let seed = self.seed.replace(self.seed.get().wrapping_add(1));
        let mut bits = [0; 16];
        blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bits);
        u128::from_le_bytes(bits).into()
    }
}

impl AgentLimits<'_> {
    /// Counts one more sub-agent, or says in words for the model why there is no room.
    pub(super) fn take_place(&self) -> Result<(), String> {
        let Some(left) = self.free_places.get().checked_sub(1) else {
            return Err(format!(
                "This tree already has {} sub-agents; close some with close_agent.",
                self.max_open
            ));
        };
        self.free_places.set(left);
        Ok(())
    }
}
