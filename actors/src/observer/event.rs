use selvedge_core::{owner::goal::GoalFact, types::Goal};
use selvedge_core::{
    owner::{AgentFact, CallFact, Fact, Record, ThreadFact, TurnFact},
    types::*,
};

/// What a subscriber to a thread reads.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// Something that is in the log.
    #[non_exhaustive]
    Recorded {
        /// Its position. Subscribe after this to get all that follows, and nothing twice.
        seq: u64,
        /// When it happened.
        at: Millis,
        /// The turn that it belongs to.
        turn: Option<TurnId>,
        /// What happened.
        what: Happening,
    },
    /// More text of an item that has not ended.
    Delta(Delta),
    /// The replay is over. These approvals and questions wait.
    CaughtUp(Vec<Ask>),
    /// The thread's status changed.
    Status(Status),
    /// Its activity changed.
    Activity(Activity),
}

/// Something that is in a thread's log.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Happening {
    /// A turn began.
    TurnStarted,
    /// A turn ended.
    TurnEnded(TurnEnd),
    /// An item began.
    ItemStarted(Item),
    /// An item ended. A call's item carries its receipt.
    ItemEnded(Item),
    /// An approval or a question waits.
    Asked(Box<Ask>),
    /// It no longer does. With no answer, it was withdrawn.
    Resolved(AskId, Option<Answer>),
    /// A model call used tokens.
    Used(TokenUsage),
    /// A model call failed and will be made again.
    Retrying(Retry),
    /// The model set out its plan.
    Planned(Plan),
    /// The turn changed files.
    Diffed(Diff),
    /// Something went wrong that costs no turn.
    Warned(String),
    /// The thread has a new name.
    Named(String),
    /// It was archived, or brought back.
    Archived(bool),
    /// Its queue changed.
    QueueChanged,
    /// Turns were taken out of its history.
    Reverted,
    /// Its goal was set, or changed.
    GoalUpdated(Box<Goal>),
    /// It has none any more.
    GoalCleared,
}

/// More text of an item.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Delta {
    /// The item's turn.
    pub turn: TurnId,
    /// The item.
    pub item: ItemId,
    /// What kind of item it is.
    pub kind: DeltaKind,
    /// Where the text starts in the item, in bytes.
    pub offset: usize,
    /// The text.
    pub text: String,
}

/// The kinds of item that have deltas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeltaKind {
    /// The model's message.
    Message,
    /// Its reasoning.
    Reasoning,
    /// A command's output.
    Output,
}

/// What a thread is doing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// No turn is running.
    #[default]
    Idle,
    /// A turn is running.
    Working,
    /// It, or a descendant, waits for an approval.
    AwaitingApproval,
    /// It, or a descendant, waits for an answer.
    AwaitingAnswer,
    /// It cannot act, for this reason.
    Unavailable(String),
}

/// A change that someone who follows no thread may want to hear of.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Notice {
    /// The thread, which is no sub-agent.
    pub thread: ThreadId,
    /// Whether anyone is subscribed to it.
    pub followed: bool,
    /// What happened.
    pub kind: NoticeKind,
}

/// What a [`Notice`] is about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum NoticeKind {
    /// An approval or a question waits.
    Asked(Box<Ask>),
    /// A turn ended.
    TurnEnded(TurnEnd),
    /// Nothing more will wake the thread. Its activity says how it ended.
    JobEnded,
    /// It is a schedule, and has paused itself for this reason.
    SchedulePaused(String),
}

/// What a subscriber hears of the record at `seq`, if anything.
pub fn event_of(seq: u64, Record { at, turn, fact }: Record) -> Option<Event> {
    let what = match fact {
        _ if fact.is_item_outside_turns() => return None,
        Fact::ItemStarted(item) => Happening::ItemStarted(item),
        Fact::ItemEnded(item) => Happening::ItemEnded(item),
        Fact::Thread(fact) => of_thread(fact)?,
        Fact::Turn(fact) => of_turn(fact)?,
        Fact::Call(_, CallFact::Asked { ask, .. } | CallFact::HostAsked { ask })
        | Fact::Agents(AgentFact::DescendantAsked { ask }) => {
            Happening::Asked(Box::new(Ask::clone(&ask)))
        }
        Fact::Call(_, CallFact::Resolved { ask, answer })
        | Fact::Agents(AgentFact::DescendantResolved { ask, answer }) => {
            Happening::Resolved(ask, answer)
        }
        Fact::Goal(GoalFact::Updated { goal }) => {
            Happening::GoalUpdated(Box::new(Goal::clone(&goal)))
        }
        Fact::Goal(GoalFact::Cleared) => Happening::GoalCleared,
        Fact::Goal(_)
        | Fact::Job(_)
        | Fact::Schedule(_)
        | Fact::Prompt(_)
        | Fact::Call(..)
        | Fact::Agents(_)
        | Fact::Workflow(_)
        | Fact::Remote(_)
        | Fact::Hooks(_) => return None,
    };
    Some(Event::Recorded { seq, at, turn, what })
}

fn of_thread(fact: ThreadFact) -> Option<Happening> {
    Some(match fact {
        ThreadFact::Warned { message } => Happening::Warned(message),
        ThreadFact::Named { name } => Happening::Named(name),
        ThreadFact::Archived { archived } => Happening::Archived(archived),
        ThreadFact::Queued { .. } | ThreadFact::Unqueued { .. } | ThreadFact::Reordered { .. } => {
            Happening::QueueChanged
        }
        ThreadFact::Reverted { .. } => Happening::Reverted,
        ThreadFact::Created { .. }
        | ThreadFact::Configured { .. }
        | ThreadFact::Paused
        | ThreadFact::Attended { .. }
        | ThreadFact::Restarted
        | ThreadFact::WritesInDoubt => return None,
    })
}

fn of_turn(fact: TurnFact) -> Option<Happening> {
    Some(match fact {
        TurnFact::Started { .. } => Happening::TurnStarted,
        TurnFact::Ended { end } => Happening::TurnEnded(end),
        TurnFact::Used { usage } => Happening::Used(*usage),
        TurnFact::Faulted { retry } => Happening::Retrying(Retry::clone(&retry)),
        TurnFact::Planned { plan } => Happening::Planned(Plan::clone(&plan)),
        TurnFact::Diffed { diff, .. } if diff.unified.is_empty() && diff.skipped.is_empty() => {
            return None;
        }
        TurnFact::Diffed { diff, .. } => Happening::Diffed(diff),
        TurnFact::Steered { .. }
        | TurnFact::Entered { .. }
        | TurnFact::StoodStill { .. }
        | TurnFact::Voided
        | TurnFact::Cut { .. }
        | TurnFact::Resumed
        | TurnFact::NearLimit { .. }
        | TurnFact::Dropped { .. }
        | TurnFact::Ending { .. } => return None,
    })
}

impl Status {
    /// `activity`, unless the thread cannot act.
    pub(crate) fn overrule(&self, activity: Activity) -> Activity {
        match self {
            Self::Unavailable(cause) => Activity::new(ActivityState::Blocked, cause),
            Self::Idle | Self::Working | Self::AwaitingApproval | Self::AwaitingAnswer => activity,
        }
    }

    pub(crate) fn of(working: bool, asks: &[Ask]) -> Self {
        match asks.first().map(|ask| &ask.subject) {
            Some(Subject::Questions(_)) => Self::AwaitingAnswer,
            Some(_) => Self::AwaitingApproval,
            None if working => Self::Working,
            None => Self::Idle,
        }
    }
}
