//! What a client hears of a thread that it follows: at most one numbered notification for each record.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Approval, ApprovalReply, Item, Status, Thread, Turn, TurnError};
use crate::{
    Happening, ItemId, Retry, ThreadId, TurnId, Usage, Usd,
    history::{Activity, AskId, DeltaKind, Progress},
};

#[derive(Debug, Clone)]
pub struct Notification {
    pub place: Place,
    pub update: Update,
}

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum Update {
    #[serde(rename = "thread/started")]
    ThreadStarted { thread: Box<Thread> },
    #[serde(rename = "turn/started")]
    TurnStarted { turn: Turn },
    #[serde(rename = "turn/completed")]
    TurnEnded { turn: Turn },
    #[serde(rename = "item/started")]
    ItemStarted { item: Item, started_at_ms: Option<u64> },
    #[serde(rename = "item/completed")]
    ItemEnded { item: Item, completed_at_ms: Option<u64> },
    #[serde(rename = "item/agentMessage/delta")]
    Said(Delta),
    #[serde(rename = "item/reasoning/summaryTextDelta")]
    Thought(Delta),
    #[serde(rename = "item/commandExecution/outputDelta")]
    Output(Delta),
    #[serde(rename = "approval/requested")]
    Asked(Box<Approval>),
    #[serde(rename = "approval/resolved")]
    Resolved { approval_id: AskId, answer: Option<ApprovalReply> },
    #[serde(rename = "serverRequest/resolved")]
    RequestResolved { request_id: String },
    #[serde(rename = "thread/tokenUsage/updated")]
    Used { token_usage: TokenUsage },
    #[serde(rename = "turn/plan/updated")]
    Planned { explanation: Option<String>, plan: Vec<PlanStep> },
    #[serde(rename = "turn/diff/updated")]
    Diffed { diff: String, skipped: Vec<String> },
    #[serde(rename = "warning")]
    Warned { message: String },
    #[serde(rename = "error")]
    Retrying { error: TurnError, will_retry: bool, retry_at_ms: u64 },
    #[serde(rename = "thread/status/changed")]
    StatusChanged { status: Status },
    #[serde(rename = "thread/activity/changed")]
    ActivityChanged { activity: Activity },
    #[serde(rename = "thread/name/updated")]
    Named { thread_name: String },
    #[serde(rename = "thread/archived")]
    Archived {},
    #[serde(rename = "thread/unarchived")]
    Unarchived {},
    #[serde(rename = "thread/queue/changed")]
    QueueChanged {},
    #[serde(rename = "thread/reverted")]
    Reverted {},
    #[serde(rename = "thread/goal/updated")]
    GoalUpdated { goal: Box<super::job::Goal> },
    #[serde(rename = "thread/goal/cleared")]
    GoalCleared {},
    #[serde(rename = "thread/deleted")]
    Deleted {},
    /// After `thread/watch`. `thread` is `null` if it has been deleted.
    #[serde(rename = "thread/changed")]
    Changed { thread: Option<Box<Thread>> },
    /// After `thread/watch`: the client fell behind, and must list the threads again.
    #[serde(rename = "thread/changes/missed")]
    Missed {},
}

messages! {
    /// The parameters that all notifications have.
    #[derive(Copy)]
    Place {
        thread_id: ThreadId,
        #[serde(skip_serializing_if = "Option::is_none")] turn_id: Option<TurnId>,
        #[serde(skip_serializing_if = "Option::is_none")] seq: Option<u64>,
    }
    Delta {
        item_id: ItemId,
        delta: String,
        offset: usize,
        #[serde(skip_serializing_if = "Option::is_none")] summary_index: Option<u32>,
    }
    PlanStep { step: String, status: StepStatus }
    TokenUsage { last: Tokens, total: Tokens, model_context_window: u64 }
    Tokens {
        input_tokens: u64,
        cached_input_tokens: u64,
        output_tokens: u64,
        reasoning_output_tokens: u64,
        total_tokens: u64,
        /// Extension: the cost, as far as it is known. `null` if none of it is.
        cost_usd: Option<Usd>,
        /// Extension: the tokens whose cost is not known.
        #[serde(default)] unpriced_tokens: u64,
        /// Extension: the tokens that are an estimate.
        #[serde(default)] estimated_tokens: u64,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum StepStatus {
    Pending,
    InProgress,
    Completed,
}

impl Notification {
    pub fn new(thread_id: ThreadId, turn_id: Option<TurnId>, update: Update) -> Self {
        Self { place: Place { thread_id, turn_id, seq: None }, update }
    }

    /// `None` for one that this release does not know.
    pub fn parse(method: String, params: Value) -> Option<Self> {
        let place = Place::deserialize(&params).ok()?;
        let update = Update::deserialize(json!({ "method": method, "params": params })).ok()?;
        Some(Self { place, update })
    }

    /// The whole frame, with `method` and `params`.
    pub fn to_json(&self) -> serde_json::Result<Value> {
        let mut frame = serde_json::to_value(&self.update)?;
        if let (Value::Object(params), Value::Object(place)) =
            (&mut frame["params"], json!(self.place))
        {
            for (name, value) in place {
                params.entry(name).or_insert(value);
            }
        }
        Ok(frame)
    }
}

impl Update {
    pub fn delta_mut(&mut self) -> Option<&mut Delta> {
        let (Self::Said(delta) | Self::Thought(delta) | Self::Output(delta)) = self else {
            return None;
        };
        Some(delta)
    }

    pub fn of_delta(delta: crate::history::Delta) -> Self {
        let text = Delta {
            item_id: delta.item,
            delta: delta.text,
            offset: delta.offset,
            summary_index: None,
        };
        match delta.kind {
            DeltaKind::Output => Self::Output(text),
            DeltaKind::Reasoning => Self::Thought(Delta { summary_index: Some(0), ..text }),
            _ => Self::Said(text),
        }
    }

    pub fn of_record(
        what: Happening,
        at: u64,
        turn: Option<TurnId>,
        turn_began: Option<u64>,
        thread: &crate::Thread,
    ) -> Option<Self> {
        Some(match what {
            Happening::TurnStarted => {
                Self::TurnStarted { turn: Turn::new(turn?, None, Some(at), None) }
            }
            Happening::TurnEnded(end) => {
                Self::TurnEnded { turn: Turn::new(turn?, Some(end), turn_began, Some(at)) }
            }
            Happening::ItemStarted(item) => {
                Self::ItemStarted { item: Item::of(item, thread), started_at_ms: Some(at) }
            }
            Happening::ItemEnded(item) => {
                Self::ItemEnded { item: Item::of(item, thread), completed_at_ms: Some(at) }
            }
            Happening::Asked(ask) => Self::Asked(Box::new(Approval::of(*ask, thread.id()))),
            Happening::Resolved(approval_id, answer) => {
                Self::Resolved { approval_id, answer: answer.map(ApprovalReply::from) }
            }
            Happening::Used(usage) => Self::Used {
                token_usage: TokenUsage {
                    last: usage.last.into(),
                    total: usage.total.into(),
                    model_context_window: usage.window,
                },
            },
            Happening::Retrying(retry) => retrying(retry, at),
            Happening::Planned(plan) => Self::Planned {
                explanation: plan.explanation,
                plan: plan.steps.into_iter().map(Into::into).collect(),
            },
            Happening::Diffed(diff) => Self::Diffed { diff: diff.unified, skipped: diff.skipped },
            Happening::Warned(message) => Self::Warned { message },
            Happening::Named(thread_name) => Self::Named { thread_name },
            Happening::Archived(true) => Self::Archived {},
            Happening::Archived(false) => Self::Unarchived {},
            Happening::QueueChanged => Self::QueueChanged {},
            Happening::GoalUpdated(goal) => {
                Self::GoalUpdated { goal: Box::new(super::job::Goal::of(thread.id(), *goal)) }
            }
            Happening::GoalCleared => Self::GoalCleared {},
            Happening::Reverted => Self::Reverted {},
            _ => return None,
        })
    }
}

fn retrying(retry: Retry, now: u64) -> Update {
    let seconds = retry.at.saturating_sub(now) as f64 / 1000.0;
    let next = match retry.fallback {
        _ if retry.is_parked => format!("trying again in {seconds:.0} s, or on `selvedge retry`"),
        Some(model) => format!("switching to {model}"),
        None => format!("trying again in {seconds:.1} s"),
    };
    let error = TurnError::of_fault(retry.kind, format!("{}; {next}", retry.message));
    Update::Retrying { error, will_retry: true, retry_at_ms: retry.at }
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input,
            cached_input_tokens: usage.cached,
            output_tokens: usage.output,
            reasoning_output_tokens: usage.reasoning,
            total_tokens: usage.total(),
            cost_usd: usage.cost().or((usage.priced > 0).then_some(usage.known_cost)),
            unpriced_tokens: usage.total().saturating_sub(usage.priced),
            estimated_tokens: usage.estimated,
        }
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let mut usage = Self::default();
        usage.input = tokens.input_tokens;
        usage.cached = tokens.cached_input_tokens;
        usage.output = tokens.output_tokens;
        usage.reasoning = tokens.reasoning_output_tokens;
        usage.priced = tokens.total_tokens.saturating_sub(tokens.unpriced_tokens);
        usage.known_cost = tokens.cost_usd.unwrap_or_default();
        usage.estimated = tokens.estimated_tokens;
        usage
    }
}

impl From<crate::history::Step> for PlanStep {
    fn from(step: crate::history::Step) -> Self {
        let status = match step.status {
            Progress::InProgress => StepStatus::InProgress,
            Progress::Completed => StepStatus::Completed,
            _ => StepStatus::Pending,
        };
        Self { step: step.step, status }
    }
}
