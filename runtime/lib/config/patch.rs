//! What each key of the configuration means for a thread's settings.

use selvedge_core::types::Patch;
use serde_json::{Map, Value};

use super::{Config, expand, parse, tool_patterns};
use crate::Settings;

impl Config {
    /// The change that `keys` ask for, and no other. This configuration has them laid over it already.
    pub fn patch_of(&self, keys: &Map<String, Value>) -> Patch {
        let mut leaves = parse::leaves(&keys.clone().into());
        leaves.retain(|_, value| !value.is_null());
        let named: Vec<_> =
            leaves.keys().map(|key| key.replace("modelCalls", "model_calls")).collect();
        self.patch(&|key| named.iter().any(|leaf| parse::is_within(leaf, key)))
    }

    pub(super) fn patch(&self, is_named: &dyn Fn(&str) -> bool) -> Patch {
        macro_rules! named {
            ($key:literal, $value:expr) => {
                is_named($key).then(|| $value)
            };
        }
        let defaults = Settings::default();
        let write = &self.sandbox_workspace_write;
        let turn = self.budget.turn.or(defaults.turn_budget);
        let thread = self.budget.thread.or(defaults.thread_budget);
        let provider = self.model_provider.as_deref();
        let fallbacks =
            self.model_fallbacks.iter().filter_map(|name| self.model_named(name, provider).ok());
        Patch {
            model: self
                .default_model()
                .ok()
                .filter(|_| ["model", "model_provider", "agent"].into_iter().any(is_named)),
            fallbacks: named!("model_fallbacks", fallbacks.collect()),
            effort: named!("model_reasoning_effort", self.model_reasoning_effort.clone()),
            context_window: named!("model_context_window", self.model_context_window),
            max_retries: named!("model_max_retries", self.model_max_retries),
            approval: self.approval_policy.filter(|_| is_named("approval_policy")),
            sandbox: self.sandbox_mode.filter(|_| is_named("sandbox_mode")),
            network: named!("sandbox_workspace_write.network_access", write.network_access),
            writable_roots: named!(
                "sandbox_workspace_write.writable_roots",
                write.writable_roots.iter().map(|root| expand(root)).collect()
            ),
            writable_tmp: named!(
                "sandbox_workspace_write.exclude_slash_tmp",
                !write.exclude_slash_tmp
            ),
            allowed_hosts: named!("network.allow", self.network.allow.clone()),
            denied_hosts: named!("network.deny", self.network.deny.clone()),
            asks_for_hosts: named!("network.ask", self.network.ask),
            credentials: named!("network.credentials", self.network.credentials.clone()),
            instructions: named!("instructions", self.instructions.clone()),
            extra_instructions: named!(
                "developer_instructions",
                self.developer_instructions.clone()
            ),
            tools: named!("tools", self.tools.as_deref().map(tool_patterns)),
            check_timeout_seconds: self
                .check_timeout_seconds
                .filter(|_| is_named("check_timeout_seconds")),
            more_hidden: named!("hide", self.hide.iter().map(|path| expand(path)).collect())
                .unwrap_or_default(),
            turn_calls: named!("budget.turn.model_calls", turn.model_calls),
            turn_tokens: named!("budget.turn.tokens", turn.tokens),
            turn_seconds: named!("budget.turn.seconds", turn.seconds),
            turn_cost: named!("budget.turn.cost", turn.cost),
            thread_calls: named!("budget.thread.model_calls", thread.model_calls),
            thread_tokens: named!("budget.thread.tokens", thread.tokens),
            thread_seconds: named!("budget.thread.seconds", thread.seconds),
            thread_cost: named!("budget.thread.cost", thread.cost),
            ..Patch::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each key, the place in the settings that it names, and two values.
    fn keys() -> Vec<(&'static str, &'static str, [Value; 2])> {
        let flags = || [json!(true), json!(false)];
        let numbers = || [json!(3), json!(900)];
        let hosts = || [json!(["a.test"]), json!([])];
        vec![
            ("approval_policy", "approval", [json!("never"), json!("untrusted")]),
            ("sandbox_mode", "sandbox", [json!("read-only"), json!("workspace-write")]),
            ("sandbox_workspace_write.network_access", "network", flags()),
            ("sandbox_workspace_write.exclude_slash_tmp", "writable_tmp", flags()),
            (
                "sandbox_workspace_write.writable_roots",
                "writable_roots",
                [json!(["/a"]), json!([])],
            ),
            ("network.allow", "hosts.allow", hosts()),
            ("network.deny", "hosts.deny", hosts()),
            ("network.ask", "hosts.ask", flags()),
            ("tools", "tools", [json!(["sleep"]), json!(["*"])]),
            ("budget.turn.tokens", "turn_budget.tokens", numbers()),
            ("budget.turn.seconds", "turn_budget.seconds", numbers()),
            ("budget.turn.cost", "turn_budget.cost", numbers()),
            ("budget.thread.model_calls", "thread_budget.modelCalls", numbers()),
            ("budget.thread.cost", "thread_budget.cost", numbers()),
        ]
    }

    #[test]
    fn no_sequence_of_requests_changes_what_it_does_not_name() {
        let keys = keys();
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pick = || {
                let (key, place, values) = random.choice(&keys).unwrap();
                (
                    Map::from_iter([(key.to_string(), random.choice(values).unwrap().clone())]),
                    *place,
                )
            };
            let home = Config::default().with(&(0..5).flat_map(|_| pick().0).collect()).unwrap();
            let mut settings = home.settings("/work".into());
            for (request, place) in (0..10).map(|_| pick()) {
                let changed = home.with(&request).unwrap().patch_of(&request).applied_to(&settings);
                let [mut before, mut after] =
                    [&settings, &changed].map(|settings| parse::leaves(&json!(settings)));
                before.remove(place);
                after.remove(place);
                assert_eq!(before, after, "seed {seed}: {request:?}");
                settings = changed;
            }
        }
    }
}
