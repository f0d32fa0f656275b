//! A call's verdict: the governor's, or that of whoever it asks.

use super::{
    Call, CallFact,
    asking::{announce, resolve, sandbox_wanted},
    operation::access,
    receipt::settle_with,
    state::Stage,
};
use crate::{
    Result,
    governor::{Decision, Proposal, Ruling, prefix_to_offer},
    invalid,
    owner::{
        CallResult, Context, Fact, State,
        hooks::{self, HooksOutcome},
        turn,
    },
    text::abridge,
    types::{ApprovalPolicy, *},
};

const MAX_REASON_BYTES: usize = 16 << 10;
const MAX_JUSTIFICATION_BYTES: usize = 1000;

fn permitted(call: &Call, by: Decider, reason: String, sandbox: SandboxMode) -> Fact {
    let verdict = Verdict { allowed: true, by, reason };
    call.fact(CallFact::Permitted { permit: Permit { verdict, sandbox } })
}

pub(super) fn judge(state: &State, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    let (sandbox, escalates) = sandbox_wanted(state, call);
    let allow = |by, reason: &str| vec![permitted(call, by, reason.into(), sandbox)];
    match call.origin {
        CallOrigin::User => return allow(Decider::Person, "the user asked for it"),
        CallOrigin::Runtime => return allow(Decider::Policy, "the runtime needs it"),
        CallOrigin::Hook => {
            return allow(Decider::Rule, "it is a hook that the user set or trusted");
        }
        CallOrigin::Check => return allow(Decider::Person, "it is the check of the user's goal"),
        CallOrigin::Host => return allow(Decider::Host, "it is a step of the host's workflow"),
        CallOrigin::Model => {}
    }
    let tool = call.action.tool();
    let command = call.action.command();
    let mut ruling = cx.governor.judge(&Proposal {
        tool: tool.name().unwrap_or(&call.request.name),
        arguments: &call.request.arguments,
        command: command.map(|command| command.command.as_str()),
        sandbox,
        settings: &state.authority(),
        reach: access(state, &call.action).reach,
    });
    if ruling.decision != Decision::Deny {
        let can_ask = state.settings().approval != ApprovalPolicy::Never;
        let by_hook = |decision, reason| Ruling { decision, by: Decider::Rule, reason };
        ruling = match hooks::before_call(state, call, cx) {
            HooksOutcome::Held(facts) => return facts,
            HooksOutcome::Clear => ruling,
            HooksOutcome::Doubted(why) if can_ask => {
                by_hook(Decision::Ask, format!("a hook asks: {why}"))
            }
            HooksOutcome::Doubted(why) | HooksOutcome::Barred(why) => {
                by_hook(Decision::Deny, format!("a hook says no: {why}"))
            }
        };
    }
    match ruling.decision {
        Decision::Allow | Decision::AllowUnsandboxed => allow(ruling.by, &ruling.reason),
        Decision::Ask if state.calls.grants.contains(&call.grant(sandbox, escalates)) => {
            allow(Decider::Person, "accepted earlier for this thread")
        }
        Decision::Ask => {
            let mut reason = ruling.reason;
            if let Some(justification) = command.and_then(|exec| exec.justification.as_ref()) {
                let said = abridge(justification, MAX_JUSTIFICATION_BYTES);
                reason = format!("{reason}. The model says: {said}");
            }
            let Some(open) = state.open_item(call.id) else { return Vec::new() };
            ask(state, call, tool.subject(&call.request, &open.item.body), reason, cx)
        }
        Decision::Deny => {
            let words = format!("Refused: {}. Do not try to get round this.", ruling.reason);
            let verdict = Verdict { allowed: false, by: ruling.by, reason: ruling.reason };
            settle_with(state, call, Some(verdict), CallResult::saying(Outcome::Refused, words), cx)
        }
    }
}

pub(in crate::owner) fn ask(
    state: &State,
    call: &Call,
    subject: Subject,
    reason: String,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let (_, escalates) = sandbox_wanted(state, call);
    announce(state, call, subject, reason, cx, |ask| CallFact::Asked { ask, escalates })
}

pub(super) fn withdraw(state: &State, call: &Call) -> Vec<Fact> {
    call.ask().map(|ask| resolve(state, call, ask.id, None)).unwrap_or_default()
}

/// An answer grants what was shown when it was asked for, whatever the settings have become since.
pub(in crate::owner) fn answer(
    state: &State,
    id: AskId,
    answer: Answer,
    by: Decider,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    let asking = state.calls.open.iter().find(|call| call.ask().is_some_and(|ask| ask.id == id));
    if let Some(call @ Call { host_ask: Some(ask), .. }) = asking {
        return super::hosts::answer(state, call, ask, answer);
    }
    let Some(call @ Call { stage: Stage::Asking { ask, escalates }, .. }) = asking else {
        return Ok(Vec::new());
    };
    let reason = format!("asked, since {}", ask.reason);
    let end = |verdict, outcome, words: String| {
        settle_with(state, call, Some(verdict), CallResult::saying(outcome, words), cx)
    };
    let mut facts = match (&answer, &ask.subject) {
        (Answer::Replies(replies), Subject::Questions(_)) => {
            let verdict = Verdict { allowed: true, by, reason: "answered".into() };
            end(verdict, Outcome::Succeeded, serde_json::json!({ "answers": replies }).to_string())
        }
        (Answer::Decline | Answer::Cancel, _) => {
            let verdict = Verdict { allowed: false, by, reason };
            end(verdict, Outcome::Declined, "The user declined this.".into())
        }
        (Answer::DeclineBecause(why), _) => {
            let words =
                format!("The user declined this, and says: {}", abridge(why, MAX_REASON_BYTES));
            end(Verdict { allowed: false, by, reason }, Outcome::Declined, words)
        }
        (_, Subject::Questions(_)) => return invalid("this is a question; answer it, or decline"),
        (Answer::Replies(_), _) => return invalid("this is an approval; accept or decline it"),
        (Answer::AcceptPrefix(prefix), Subject::Command { command, .. })
            if prefix_to_offer(command, Some(prefix)).as_ref() == Some(prefix) =>
        {
            let decision = if *escalates { Decision::AllowUnsandboxed } else { Decision::Allow };
            let granted = CallFact::GrantedForGood { prefix: prefix.clone(), decision };
            vec![call.fact(granted), permitted(call, by, reason, ask.sandbox)]
        }
        (Answer::AcceptHost, _) => {
            return invalid("this is not about a host; accept or decline it");
        }
        (Answer::AcceptPrefix(_), _) => {
            return invalid("only the first words of one plain command can be allowed for good");
        }
        (Answer::Accept | Answer::AcceptForSession, _) => {
            vec![permitted(call, by, reason, ask.sandbox)]
        }
    };
    if answer == Answer::Cancel {
        facts.extend(turn::interrupt(state));
    }
    Ok([resolve(state, call, id, Some(answer)), facts].concat())
}
