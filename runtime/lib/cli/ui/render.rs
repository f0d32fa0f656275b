//! Items, approvals and diffs as lines of text.

use console::{Style, StyledObject};

use super::text::{behind, brief, count, safe, short, until};
use crate::{
    SandboxMode,
    history::{Activity, ActivityState, Outcome},
    job::Standing,
    protocol::{Approval, Body, Change, Input, Item, PlanStep, StepStatus, Thread},
};

/// Styles for one stream, which has colour only if it is a terminal.
#[derive(Clone)]
pub struct Styles(Style);

impl Styles {
    pub fn stdout() -> Self {
        Self(Style::new())
    }

    pub fn stderr() -> Self {
        Self(Style::new().for_stderr())
    }

    pub fn on<D>(&self, text: D) -> StyledObject<D> {
        self.0.apply_to(text)
    }

    /// What an item is, for the moment when it starts.
    pub fn heading(&self, item: &Item) -> Option<String> {
        Some(match &item.body {
            Body::AgentMessage { .. } | Body::Reasoning { .. } => return None,
            Body::UserMessage { content, origin: None, .. } => {
                self.on(behind("> ", &Input::text_of(content))).bold().to_string()
            }
            Body::UserMessage { content, .. } => {
                self.on(behind("↩ ", &Input::text_of(content))).dim().to_string()
            }
            Body::CommandExecution { .. } => {
                self.on(behind("$ ", &item.title()).replace("\n$ ", "\n  ┆ ")).cyan().to_string()
            }
            Body::FileChange { changes } if !changes.is_empty() => self.changes(changes),
            _ => self.on(format!("• {}", brief(&item.title(), 160))).cyan().to_string(),
        })
    }

    pub fn outcome(&self, outcome: Outcome) -> StyledObject<String> {
        let words = |mark| self.on(format!("{mark} {outcome}"));
        match outcome {
            Outcome::Succeeded => words('✓').green(),
            Outcome::Refused | Outcome::Declined => words('⊘').yellow(),
            Outcome::Interrupted | Outcome::TimedOut => words('■').yellow(),
            Outcome::Unknown => words('?').magenta().bold(),
            _ => words('✗').red(),
        }
    }

    /// How a call ended.
    pub fn ending(&self, item: &Item) -> Option<String> {
        let receipt = item.receipt.as_ref()?;
        Some(
            format!(
                "  {} {}",
                self.outcome(receipt.outcome),
                self.on(brief(&receipt.particulars(), 400)).dim()
            )
            .trim_end()
            .into(),
        )
    }

    pub fn diff(&self, gutter: &str, diff: &str) -> String {
        let line = |line: &str| match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'd', ..] => {
                format!("{gutter}{}", self.on(line).bold())
            }
            [b'+', ..] => format!("{gutter}{}", self.on(line).green()),
            [b'-', ..] => format!("{gutter}{}", self.on(line).red()),
            [b'@', ..] => format!("{gutter}{}", self.on(line).cyan()),
            _ => format!("{gutter}{line}"),
        };
        safe(&diff.replace("\r\n", "\n")).lines().map(line).collect::<Vec<_>>().join("\n")
    }

    fn changes(&self, changes: &[Change]) -> String {
        let file = |change: &Change| {
            format!(
                "{}\n{}",
                self.on(format!("± {}", brief(&change.title(), 4096))).cyan(),
                self.diff("  │ ", &change.hunks())
            )
        };
        changes.iter().map(file).collect::<Vec<_>>().join("\n")
    }

    pub fn plan(&self, steps: &[PlanStep]) -> String {
        let step = |step: &PlanStep| match step.status {
            StepStatus::Completed => {
                self.on(format!("  [x] {}", brief(&step.step, 200))).dim().to_string()
            }
            StepStatus::InProgress => {
                self.on(format!("  [>] {}", brief(&step.step, 200))).bold().to_string()
            }
            StepStatus::Pending => format!("  [ ] {}", brief(&step.step, 200)),
        };
        steps.iter().map(step).collect::<Vec<_>>().join("\n")
    }

    /// Ends with the size of the subject, so that a long one cannot scroll its start out of sight unnoticed.
    pub fn approval(&self, approval: &Approval) -> String {
        let asker =
            approval.agent().map_or(format!("thread {}", short(approval.thread_id)), |agent| {
                format!("sub-agent {}", safe(&agent))
            });
        let heading = self
            .on(format!(
                "? {} from {asker}: {}",
                short(approval.approval_id),
                brief(&approval.reason, 400)
            ))
            .yellow()
            .bold();
        let reach = if approval.sandbox == SandboxMode::DangerFullAccess {
            self.on("outside the sandbox".into()).red().bold()
        } else {
            self.on(format!("in the {} sandbox", approval.sandbox))
        };
        match &approval.command {
            Some(command) if approval.host.is_some() => {
                format!("{heading}\n{}", behind("  ┆ ", command))
            }
            Some(command) => {
                let place = approval
                    .cwd
                    .as_ref()
                    .map(|cwd| format!(", in {}", brief(&cwd.to_string_lossy(), 200)))
                    .unwrap_or_default();
                format!(
                    "{heading}\n{}\n  {}, {}, to run {reach}{place}",
                    behind("  ┆ ", command),
                    count(command.lines().count(), "line"),
                    count(command.chars().count(), "character")
                )
            }
            None if approval.questions.is_empty() => format!(
                "{heading}\n{}\n  {}, to be changed {reach}",
                self.changes(&approval.changes),
                count(approval.changes.len(), "file")
            ),
            None => approval.questions.iter().fold(heading.to_string(), |text, question| {
                let options = question.options.iter().zip(1..).map(|(option, number)| {
                    format!(
                        "\n    {number}. {}  {}",
                        brief(&option.label, 200),
                        self.on(brief(&option.description, 200)).dim()
                    )
                });
                format!(
                    "{text}\n{}{}",
                    behind("  ┆ ", &question.question),
                    options.collect::<String>()
                )
            }),
        }
    }

    pub fn state(&self, activity: &Activity) -> StyledObject<ActivityState> {
        self.tint(activity.state, activity.state)
    }

    fn tint<D>(&self, state: ActivityState, word: D) -> StyledObject<D> {
        let word = self.on(word);
        match state {
            ActivityState::NeedsPerson => word.yellow().bold(),
            ActivityState::Retrying => word.yellow(),
            ActivityState::Working => word.green(),
            ActivityState::Queued | ActivityState::Waiting => word.cyan(),
            ActivityState::Failed | ActivityState::Blocked => word.red(),
            _ => word.dim(),
        }
    }

    /// While it is under way, what it is doing says more.
    pub fn standing(&self, thread: &Thread) -> StyledObject<String> {
        let word = self.on(thread.job.standing.to_string());
        match thread.job.standing {
            Standing::UnderWay | Standing::NeedsPerson => {
                self.tint(thread.activity.state, thread.activity.state.to_string())
            }
            Standing::Ready => word.green().bold(),
            Standing::InConflict | Standing::Unproven => word.yellow().bold(),
            Standing::Failed | Standing::Blocked | Standing::OutOfMoney => word.red(),
            _ => word.dim(),
        }
    }

    /// What there is to say beside the state, for the end of a line.
    pub fn detail(&self, activity: &Activity, width: usize) -> String {
        let time = activity.until_ms.map(|at| format!("; {}", until(at))).unwrap_or_default();
        match brief(&activity.detail, width) {
            words if words.is_empty() => words,
            words => format!("  ({words}{time})"),
        }
    }
}
