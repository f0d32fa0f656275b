//! What model calls cost, and the limits in dollars.

use super::{Turn, TurnFact};
use crate::{
    owner::{Context, Fact, State, ThreadFact, fact::note},
    types::*,
};

const WARN_AT: f64 = 0.8;
/// The model needs about this many calls to wrap up.
const WRAP_UP_CALLS: f64 = 2.0;
/// What a response that nobody saw the end of is taken to hold.
const UNSEEN_OUTPUT_TOKENS: u64 = 500;

/// With no limit in dollars, work stops once it has cost this since a person last spoke.
const UNATTENDED_DOLLARS: &str = "25";
/// The same, for a model that has no price.
const UNATTENDED_TOKENS: u64 = 50_000_000;
/// Fewer tokens than this are not worth a fact.
const TOKENS_WORTH_NOTING: u64 = 100_000;

/// Starts the count of what is spent with nobody there anew.
pub(in crate::owner) fn attend(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let summary = state.summary();
    let has_spent = cx.spending.tree > summary.cost_when_attended
        || unattended_tokens(state) >= TOKENS_WORTH_NOTING;
    if has_spent {
        vec![ThreadFact::Attended { tree_cost: cx.spending.tree }.into()]
    } else {
        Vec::new()
    }
}

fn unattended_tokens(state: &State) -> u64 {
    state.summary().usage.total().saturating_sub(state.summary().tokens_when_attended)
}

fn unattended_refusal(state: &State, cx: &Context<'_>) -> Option<TurnEnd> {
    let summary = state.summary();
    let uncounted = summary.usage.known_cost.saturating_sub(cx.spending.own);
    let attended = summary.cost_when_attended.max(cx.spending.tree_when_attended);
    let most: Usd = UNATTENDED_DOLLARS.parse().ok()?;
    let has_own_token_limit =
        state.settings().thread_budget.tokens != Settings::default().thread_budget.tokens;
    let limit = if (cx.spending.tree + uncounted).saturating_sub(attended) >= most {
        most.to_string()
    } else if unattended_tokens(state) >= UNATTENDED_TOKENS
        && !has_own_token_limit
        && !(cx.model_info)(state.model()).has_price()
    {
        format!("{UNATTENDED_TOKENS} tokens")
    } else {
        return None;
    };
    Some(TurnEnd::BudgetSpent(format!("the default budget of {limit} since a person last spoke")))
}

/// The count after one call. The cost that its provider `reported` wins.
fn counted(state: &State, last: Usage, reported: Option<Usd>, cx: &Context<'_>) -> TokenUsage {
    let cost = reported.or_else(|| (cx.model_info)(state.model()).cost_of(&last));
    let last = last.priced_at(cost);
    let mut total = state.summary().usage;
    total += last;
    TokenUsage { last, total, window: state.window(), context_tokens: None }
}

/// For a whole response. Some servers give no count, and that must not make their calls free.
pub(super) fn used_by(state: &State, response: &Response, cx: &Context<'_>) -> Fact {
    let mut usage = response.usage;
    if usage.total() == 0 && response.cost.is_none() && (cx.model_info)(state.model()).has_price() {
        usage = estimate(state.prompt.tokens, 0, response.parts.iter().map(Part::weight).sum());
    }
    let usage = TokenUsage {
        context_tokens: response.context_tokens,
        ..counted(state, usage, response.cost, cx)
    };
    TurnFact::Used { usage: usage.into() }.into()
}

fn estimate(input: u64, cached: u64, output: u64) -> Usage {
    Usage { input, cached, output, estimated: input + output, ..Usage::default() }
}

fn unseen(state: &State, usage: Usage, cx: &Context<'_>) -> Vec<Fact> {
    let is_billed = (cx.model_info)(state.model()).has_price() && usage.total() > 0;
    if !is_billed {
        return Vec::new();
    }
    vec![TurnFact::Used { usage: counted(state, usage, None, cx).into() }.into()]
}

/// For the request that is under way, whose end nobody will see.
pub(super) fn used_unseen(state: &State, cx: &Context<'_>) -> Vec<Fact> {
    let input = state.prompt.tokens;
    let last = state.thread.last_call;
    let cached = if last.cached + last.cache_written > 0 { last.input.min(input) } else { 0 };
    unseen(state, estimate(input, cached, UNSEEN_OUTPUT_TOKENS), cx)
}

pub(super) fn used_by_probes(state: &State, probes: u64, cx: &Context<'_>) -> Vec<Fact> {
    let each = state.prompt.system.as_ref().map_or(0, |system| system.weight);
    unseen(state, estimate(probes * each, 0, 0), cx)
}

struct Limit {
    owner: &'static str,
    most: Usd,
    spent: Usd,
}

fn limits(state: &State, turn: &Turn, cx: &Context<'_>) -> impl Iterator<Item = Limit> + use<> {
    let settings = state.settings();
    let uncounted = state.summary().usage.known_cost.saturating_sub(cx.spending.own);
    let all = [
        ("turn", turn.options.budget.or(settings.turn_budget).cost, turn.spent.cost),
        ("thread", settings.thread_budget.cost, cx.spending.tree + uncounted),
        ("day", cx.spending.max_today, cx.spending.today + uncounted),
    ];
    all.into_iter().filter_map(|(owner, most, spent)| Some(Limit { owner, most: most?, spent }))
}

/// Whether `model` may be called under the limits that hold.
pub(super) fn can_count(state: &State, turn: &Turn, model: &ModelName, cx: &Context<'_>) -> bool {
    limits(state, turn, cx).next().is_none() || (cx.model_info)(model).has_price()
}

/// How the turn ends, if it may make no further call.
pub(super) fn refusal(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<TurnEnd> {
    let model = state.model();
    if !can_count(state, turn, model, cx) {
        return Some(TurnEnd::Failed(model.lacks_price()));
    }
    if limits(state, turn, cx).next().is_none() {
        return unattended_refusal(state, cx);
    }
    let Limit { owner, most, .. } =
        limits(state, turn, cx).find(|limit| limit.spent >= limit.most)?;
    Some(TurnEnd::BudgetSpent(format!("the {owner}'s budget of {most}")))
}

/// Tells the model, once for each limit, while it can still wrap up.
pub(super) fn warn(state: &State, turn: &Turn, cx: &Context<'_>) -> Option<Vec<Fact>> {
    let to_wrap_up = state.thread.last_call.known_cost.times(WRAP_UP_CALLS);
    let is_near = |limit: &Limit| {
        limit.spent >= limit.most.times(WARN_AT) || limit.spent + to_wrap_up >= limit.most
    };
    let limit = limits(state, turn, cx)
        .find(|limit| is_near(limit) && !turn.warned_of.contains(&limit.most))?;
    let Limit { owner, most, spent } = limit;
    let words = format!(
        "[{spent} of the {owner}'s budget of {most} is spent, and you will be stopped when all is. \
        Leave the work in a sound state, and say what is done and what is left.]"
    );
    Some(vec![TurnFact::NearLimit { limit: most }.into(), note(words)])
}

/// Whether the model may be asked one thing outside any turn.
pub(in crate::owner) fn may_spend(state: &State, cx: &Context<'_>) -> bool {
    let limits = [
        (state.settings().thread_budget.cost, cx.spending.tree),
        (cx.spending.max_today, cx.spending.today),
    ];
    limits.iter().all(|(most, spent)| most.is_none_or(|most| *spent < most))
}
