//! The path of one call: inspected, judged, perhaps asked about, intended, settled.

use super::{
    Context, Done, Finished, State, delegation,
    receipts::{item_for, sandbox_for, settle},
    sessions,
    state::{Call, Stage, Turn},
};
use crate::{
    Result,
    error::invalid,
    event::*,
    governor::{Decision, Proposal, Reach, prefix_to_offer},
};

pub(super) fn proceed(state: &State, turn: &Turn, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    let cut_short = |finished| {
        let withdrawn = if let Stage::Asking(ask) = &call.stage {
            resolve(state, ask, None)
        } else {
            Vec::new()
        };
        [withdrawn, settle(state, call, None, finished, cx)].concat()
    };
    let end = |outcome, words: String| cut_short(Finished::saying(outcome, words));
    match (&call.stage, &*call.action, &turn.ending) {
        (_, Action::Type(typing), _) if state.session(typing.session).is_none() => {
            cut_short(sessions::last_words(state, typing))
        }
        (Stage::Intended { .. }, ..) => Vec::new(),
        (.., Some(ending)) => {
            end(Outcome::Interrupted, format!("Not run: the turn ended first ({ending})."))
        }
        (Stage::Inspecting, Action::Invalid(mistake), _) => {
            end(Outcome::Failed, format!("Not run: {mistake}."))
        }
        (
            Stage::Inspecting,
            Action::Edit(_)
            | Action::Foreign(ToolSource::Client(..) | ToolSource::Mcp(..), _)
            | Action::Delegate(Delegate::Spawn(_)),
            _,
        )
        | (Stage::Asking(_), ..) => Vec::new(),
        (Stage::Inspecting, ..) => inspected(turn, call, Vec::new(), Vec::new()),
        (Stage::Judging, ..) => judge(state, call, cx),
        (Stage::Permitted(_), Action::Plan(plan), _) => [
            vec![Fact::Planned(plan.clone())],
            end(Outcome::Succeeded, "The plan is updated.".into()),
        ]
        .concat(),
        (Stage::Permitted(_), Action::Question(questions), _) => {
            ask(state, call, Subject::Questions(questions.clone()), String::new(), cx)
        }
        (Stage::Permitted(_), Action::Delegate(delegate), _) => {
            delegation::carry_out(state, call, delegate, cx)
        }
        (Stage::Permitted(_), Action::Exec(_), _) if state.sessions.len() >= sessions::MAX => end(
            Outcome::Failed,
            format!(
                "Not run: {} sessions are running; end one with write_stdin and \\u0003.",
                sessions::MAX
            ),
        ),
        (Stage::Permitted(_), action, _) => {
            vec![Fact::Intended(matches!(action, Action::Exec(_)).then(|| cx.fresh()))]
        }
    }
}

fn inspected(turn: &Turn, call: &Call, changes: Vec<Change>, diffs: Vec<FileDiff>) -> Vec<Fact> {
    vec![Fact::Inspected(changes), Fact::ItemStarted(item_for(turn.id, call, diffs))]
}

pub(super) fn take_result(state: &State, done: Done, cx: &Context<'_>) -> Result<Vec<Fact>> {
    let Some((turn, call)) = state.turn.as_ref().zip(state.call()) else { return Ok(Vec::new()) };
    Ok(match (done, &call.stage) {
        (Done::Inspected(changes, diffs), Stage::Inspecting) => {
            inspected(turn, call, changes, diffs)
        }
        (Done::Answered(reply), Stage::Asking(ask)) => {
            answer(state, ask.id, reply, Decider::Host, cx)?
        }
        (Done::Finished(finished), _) => settle(state, call, None, *finished, cx),
        (Done::Yielded(output, read_to), _) => {
            sessions::still_running(state, call, &output, read_to, cx)
        }
        _ => Vec::new(),
    })
}

fn judge(state: &State, call: &Call, cx: &Context<'_>) -> Vec<Fact> {
    let sandbox = sandbox_for(state, call).unwrap_or(SandboxMode::ReadOnly);
    let (reach, command) = match &*call.action {
        Action::Exec(exec) => (Reach::Writes, Some(exec.command.as_str())),
        Action::Type(typing) if !matches!(typing.chars.as_str(), "" | "\u{3}") => {
            (Reach::Writes, None)
        }
        Action::Edit(_) => (Reach::Writes, None),
        Action::Foreign(..) => (Reach::Installed, None),
        _ => (Reach::Harmless, None),
    };
    // A patch is one whichever tool carried it.
    let tool = if matches!(&*call.action, Action::Edit(Edit::Patch { .. })) {
        "apply_patch"
    } else {
        &call.request.name
    };
    let ruling = cx.governor.judge(&Proposal {
        tool,
        arguments: &call.request.arguments,
        command,
        sandbox,
        settings: &state.settings,
        reach,
    });
    let verdict = Verdict {
        allowed: ruling.decision != Decision::Deny,
        by: ruling.by,
        reason: ruling.reason,
    };
    match ruling.decision {
        Decision::Deny => {
            let refusal = Finished::saying(
                Outcome::Refused,
                format!("Refused: {}. Do not try to get round this.", verdict.reason),
            );
            settle(state, call, Some(verdict), refusal, cx)
        }
        Decision::Ask if state.grants.contains(&call.grant(sandbox)) => {
            let verdict = Verdict {
                by: Decider::Person,
                reason: "accepted earlier for this thread".into(),
                ..verdict
            };
            vec![Fact::Permitted(Permit { verdict, sandbox })]
        }
        Decision::Ask => ask_leave(state, call, verdict.reason, cx),
        Decision::Allow | Decision::AllowUnsandboxed => {
            vec![Fact::Permitted(Permit { verdict, sandbox })]
        }
    }
}

fn ask_leave(state: &State, call: &Call, mut reason: String, cx: &Context<'_>) -> Vec<Fact> {
    let subject = match (&*call.action, state.open_item(call.id).map(|open| &open.item.body)) {
        (Action::Exec(exec), _) => {
            if let Some(justification) = &exec.justification {
                reason = format!(
                    "{reason}. The model says: {}",
                    crate::text::abridge(justification, 1000)
                );
            }
            let prefix = prefix_to_offer(&exec.command, exec.prefix.as_deref());
            Subject::Command { command: exec.command.clone(), cwd: exec.cwd.clone(), prefix }
        }
        (_, Some(Body::FileChange(diffs))) => Subject::FileChange(diffs.clone()),
        _ => Subject::Tool {
            name: call.request.name.clone(),
            arguments: call.request.arguments.clone(),
        },
    };
    ask(state, call, subject, reason, cx)
}

fn ask(
    state: &State,
    call: &Call,
    subject: Subject,
    reason: String,
    cx: &Context<'_>,
) -> Vec<Fact> {
    let (turn, sandbox) = (
        state.active_turn().unwrap_or_default(),
        sandbox_for(state, call).unwrap_or(SandboxMode::ReadOnly),
    );
    let ask = Ask {
        id: cx.fresh(),
        thread: cx.thread,
        turn,
        item: call.id,
        at: cx.now,
        subject,
        reason,
        sandbox,
    };
    let to_root = state
        .origin
        .lineage
        .as_ref()
        .map(|lineage| Fact::Posted(lineage.root, Letter::Asked(ask.clone())));
    [Fact::Asked(ask)].into_iter().chain(to_root).collect()
}

fn resolve(state: &State, ask: &Ask, answer: Option<Answer>) -> Vec<Fact> {
    let to_root = state
        .origin
        .lineage
        .as_ref()
        .map(|lineage| Fact::Posted(lineage.root, Letter::Resolved(ask.id, answer.clone())));
    [Fact::Resolved(ask.id, answer)].into_iter().chain(to_root).collect()
}

pub(super) fn answer(
    state: &State,
    id: AskId,
    answer: Answer,
    by: Decider,
    cx: &Context<'_>,
) -> Result<Vec<Fact>> {
    let Some(call @ Call { stage: Stage::Asking(ask), .. }) = state.call() else {
        return Ok(Vec::new());
    };
    if ask.id != id {
        return Ok(Vec::new());
    }
    let verdict =
        Verdict { allowed: answer.accepts(), by, reason: format!("asked, since {}", ask.reason) };
    let accepted = |verdict| vec![Fact::Permitted(Permit { verdict, sandbox: ask.sandbox })];
    let end = |verdict, outcome, words: String| {
        settle(state, call, verdict, Finished::saying(outcome, words), cx)
    };
    let mut facts = match (&answer, &ask.subject) {
        (Answer::Replies(replies), Subject::Questions(_)) => {
            let verdict = Verdict { allowed: true, by, reason: "answered".into() };
            end(
                Some(verdict),
                Outcome::Succeeded,
                serde_json::json!({ "answers": replies }).to_string(),
            )
        }
        (Answer::Decline | Answer::Cancel, _) => {
            end(Some(verdict), Outcome::Declined, "The user declined this.".into())
        }
        (_, Subject::Questions(_)) => return invalid("this is a question; answer it, or decline"),
        (Answer::Replies(_), _) => return invalid("this is an approval; accept or decline it"),
        (Answer::AcceptPrefix(words), Subject::Command { command, .. })
            if prefix_to_offer(command, Some(words)).as_ref() == Some(words) =>
        {
            accepted(verdict)
        }
        (Answer::AcceptPrefix(_), _) => {
            return invalid("only the first words of one plain command can be allowed for good");
        }
        (Answer::Accept | Answer::AcceptForSession, _) => accepted(verdict),
    };
    if answer == Answer::Cancel {
        facts.extend([Fact::Ending(TurnEnd::Interrupted), Fact::Paused]);
    }
    Ok([resolve(state, ask, Some(answer)), facts].concat())
}
