//! The one account of what a thread is doing.

use super::{
    State, Wait,
    call::Call,
    turn::{Phase, Step, Turn},
};
use crate::{
    text::start_of,
    types::{ActivityState::*, *},
};

const MAX_DETAIL_BYTES: usize = 200;

fn activity(state: ActivityState, detail: impl AsRef<str>) -> Activity {
    let line = detail.as_ref().trim().lines().next().unwrap_or_default();
    Activity { state, detail: start_of(line, MAX_DETAIL_BYTES).into(), until_ms: None }
}

impl State {
    /// What it is doing, as far as its log tells.
    pub fn activity(&self) -> Activity {
        if let Some(ask) = self.asks().first() {
            return activity(NeedsPerson, asked_about(ask));
        }
        if let Some(step) = self.job_step_in_words() {
            return activity(Working, step);
        }
        if let Some(call) = self.calls.open.iter().find(|call| call.turn.is_none()) {
            return activity(Working, call.purpose());
        }
        match &self.turn {
            Some(turn) => super::workflow::activity(self).unwrap_or_else(|| self.in_turn(turn)),
            None => self.between_turns(),
        }
    }

    /// Whether work that it was given has yet to end. An undo or a merge is not such work.
    pub fn has_job(&self) -> bool {
        !self.is_settled() || self.job.has_uncollected_checkout()
    }

    fn in_turn(&self, turn: &Turn) -> Activity {
        let calls: Vec<&Call> = self.calls.blocking(turn.id).collect();
        match (&turn.step, &calls[..]) {
            (Step::Backoff { until, cause, .. }, _) => {
                Activity { until_ms: Some(*until), ..activity(Retrying, cause) }
            }
            (_, [call]) => match call.wait() {
                Some(Wait::Time(until)) if call.is_sleep() => {
                    Activity { until_ms: Some(until), ..activity(Waiting, "asleep") }
                }
                Some(Wait::Time(until)) => Activity {
                    until_ms: Some(until),
                    ..activity(Working, "waiting for its sub-agents")
                },
                _ => activity(Working, call.title()),
            },
            (_, [call, ..]) => {
                activity(Working, format!("{} calls: {}", calls.len(), call.title()))
            }
            (Step::Running { phase: Phase::Gather, .. }, _) => {
                activity(Working, "gathering instructions and tools")
            }
            (Step::Running { phase: Phase::Summarise, .. }, _) => {
                activity(Working, "shortening the conversation")
            }
            (Step::Ending { .. }, _) => activity(Working, "finding what changed"),
            _ if turn.attempts.faults > 0 => {
                let attempt = turn.attempts.faults + 1;
                activity(
                    Working,
                    format!(
                        "asking {}, attempt {attempt}, after: {}",
                        self.model(),
                        turn.attempts.last_fault
                    ),
                )
            }
            _ => activity(Working, format!("asking {}", self.model())),
        }
    }

    fn between_turns(&self) -> Activity {
        let summary = self.summary();
        let busy = self.agents.children.iter().filter(|child| child.is_busy()).count();
        let waking = self.calls.open.iter().find(|call| call.wakes_thread());
        let may_wake = !self.thread.paused && !summary.closed;
        match waking {
            _ if may_wake && busy == 1 => activity(Waiting, "for 1 sub-agent"),
            _ if may_wake && busy > 1 => activity(Waiting, format!("for {busy} sub-agents")),
            Some(call) if may_wake => activity(Waiting, format!("for {}", call.title())),
            _ => self.at_rest(),
        }
    }

    fn at_rest(&self) -> Activity {
        let doubt = if self.thread.writes_in_doubt {
            "the machine went down; check the files that its commands wrote"
        } else {
            ""
        };
        let JobStatus { outcome, why, .. } = self.end_of_work();
        match outcome {
            JobOutcome::Done | JobOutcome::UnderWay => activity(Done, doubt),
            JobOutcome::NotStarted => activity(Done, why),
            JobOutcome::Failed | JobOutcome::BudgetSpent => activity(Failed, why),
            JobOutcome::Blocked | JobOutcome::Unproven => activity(Blocked, why),
            JobOutcome::Stopped if self.summary().last_end == Some(TurnEnd::Completed) => {
                activity(Stopped, if self.thread.stopped_waiting { doubt } else { &why })
            }
            JobOutcome::Stopped => activity(Stopped, doubt),
        }
    }
}

fn asked_about(ask: &Ask) -> String {
    match &ask.subject {
        Subject::Command { command, .. } => command.clone(),
        Subject::FileChange(files) => {
            let names = files.iter().filter_map(|file| file.path.file_name()?.to_str());
            format!("changing {}", names.collect::<Vec<_>>().join(", "))
        }
        Subject::Tool { name, .. } => name.clone(),
        Subject::Host { name, port, .. } => format!("reaching {name}:{port}"),
        Subject::Questions(questions) => {
            questions.first().map(|first| first.question.clone()).unwrap_or_default()
        }
    }
}
