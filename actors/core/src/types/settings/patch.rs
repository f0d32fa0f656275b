//! The one way in which settings change. A field that a patch does not name stays as it is.

use std::path::PathBuf;

use crate::types::*;

macro_rules! patch {
    ($($field:ident: $type:ty = $($path:ident).+,)*) => {
        /// A change to some [`Settings`]. The config, the project, `-c`, flags and the protocol's
        /// fields each become one.
        #[derive(Debug, Clone, Default, PartialEq)]
        pub struct Patch {
            $(#[doc = concat!("Replaces `", stringify!($($path).+), "`.")] pub $field: Option<$type>,)*
            /// Adds to the hosts that commands may reach.
            pub more_hosts: Vec<String>,
            /// Adds to `protected`.
            pub more_protected: Vec<PathBuf>,
            /// Adds to `hidden`.
            pub more_hidden: Vec<PathBuf>,
            /// Tools that are no longer offered.
            pub without_tools: Vec<String>,
        }

        impl Patch {
            /// Names what differs between `old` and `new`.
            pub fn between(old: &Settings, new: &Settings) -> Self {
                Self {
                    $($field: (old.$($path).+ != new.$($path).+).then(|| new.$($path).+.clone()),)*
                    ..Self::default()
                }
            }

            fn replace_in(&self, settings: &mut Settings) {
                $(if let Some(value) = &self.$field {
                    settings.$($path).+.clone_from(value);
                })*
            }
        }
    };
}

patch! {
    cwd: PathBuf = cwd,
    model: ModelName = model,
    fallbacks: Vec<ModelName> = fallbacks,
    effort: Option<String> = effort,
    context_window: Option<u64> = context_window,
    max_retries: Option<u32> = max_retries,
    approval: ApprovalPolicy = approval,
    sandbox: SandboxMode = sandbox,
    planning: bool = planning,
    network: bool = network,
    allowed_hosts: Vec<String> = hosts.allow,
    denied_hosts: Vec<String> = hosts.deny,
    asks_for_hosts: bool = hosts.ask,
    credentials: Vec<Credential> = hosts.credentials,
    readable_roots: Vec<PathBuf> = readable_roots,
    writable_roots: Vec<PathBuf> = writable_roots,
    protected: Vec<PathBuf> = protected,
    hidden: Vec<PathBuf> = hidden,
    check_timeout_seconds: u64 = check_timeout_seconds,
    writable_tmp: bool = writable_tmp,
    environment: Option<Environment> = environment,
    instructions: Option<String> = instructions,
    extra_instructions: Option<String> = extra_instructions,
    tools: Option<Vec<String>> = tools,
    client_tools: Vec<ToolSpec> = client_tools,
    mcp_servers: Option<String> = mcp_servers,
    turn_calls: Option<u64> = turn_budget.model_calls,
    turn_tokens: Option<u64> = turn_budget.tokens,
    turn_seconds: Option<u64> = turn_budget.seconds,
    turn_cost: Option<Usd> = turn_budget.cost,
    thread_calls: Option<u64> = thread_budget.model_calls,
    thread_tokens: Option<u64> = thread_budget.tokens,
    thread_seconds: Option<u64> = thread_budget.seconds,
    thread_cost: Option<Usd> = thread_budget.cost,
    project: Project = project,
    role_hooks: Vec<Hook> = role_hooks,
    lease: Option<String> = lease,
}

fn add_new<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for entry in more {
        if !list.contains(entry) {
            list.push(entry.clone());
        }
    }
}

impl Patch {
    /// Names each limit that `budget` has, as one for the whole thread.
    pub fn limit_thread(&mut self, budget: Budget) {
        self.thread_calls = budget.model_calls.map(Some).or(self.thread_calls);
        self.thread_tokens = budget.tokens.map(Some).or(self.thread_tokens);
        self.thread_seconds = budget.seconds.map(Some).or(self.thread_seconds);
        self.thread_cost = budget.cost.map(Some).or(self.thread_cost);
    }

    /// `settings`, with what this names.
    pub fn applied_to(&self, settings: &Settings) -> Settings {
        let mut changed = settings.clone();
        // A relative path would guard something else in another folder.
        if self.cwd.as_ref().is_some_and(|cwd| *cwd != settings.cwd) {
            for path in changed.protected.iter_mut().chain(&mut changed.hidden) {
                *path = settings.cwd.join(&*path);
            }
        }
        self.replace_in(&mut changed);
        add_new(&mut changed.hosts.allow, &self.more_hosts);
        add_new(&mut changed.protected, &self.more_protected);
        add_new(&mut changed.hidden, &self.more_hidden);
        for tool in &self.without_tools {
            add_new(changed.tools.get_or_insert_with(|| vec!["*".into()]), &[format!("!{tool}")]);
        }
        changed
    }
}
