use super::{
    Context, State,
    state::{Spent, Turn},
};
use crate::event::{Budget, Millis};

fn accounts(state: &State, turn: &Turn) -> [(&'static str, Budget, Spent); 2] {
    let settings = &state.settings;
    [
        ("turn", turn.goal.budget.or(settings.turn_budget), turn.spent),
        ("thread", settings.thread_budget, state.spent),
    ]
}

/// The budget that allows no further model call, in words.
pub(super) fn spent(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<String> {
    let own = accounts(state, turn).into_iter().flat_map(|(owner, budget, spent)| {
        [
            (owner, budget.model_calls, spent.model_calls, "model calls"),
            (owner, budget.tokens, spent.tokens, "tokens"),
        ]
    });
    let tree = (
        "tree",
        state.origin.lineage.as_ref().map(|_| cx.guardrails.max_tree_tokens),
        cx.tree_tokens,
        "tokens",
    );
    own.chain([tree]).find_map(|(owner, limit, spent, unit)| {
        limit
            .filter(|limit| spent >= *limit)
            .map(|limit| format!("the {owner}'s budget of {limit} {unit}"))
    })
}

/// When the seconds run out, if the clock is running.
pub(super) fn deadline(state: &State, turn: &Turn) -> Option<Millis> {
    let left = |(_, budget, spent): (_, Budget, Spent)| {
        Some(budget.seconds?.saturating_mul(1000).saturating_sub(spent.ms))
    };
    let left =
        accounts(state, turn).into_iter().filter_map(left).min().filter(|_| !turn.is_waiting())?;
    Some(turn.counted_to.saturating_add(left))
}
