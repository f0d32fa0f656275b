//! One thread on the screen: its events, what waits, and the status line.

use std::{collections::VecDeque, time::Duration};

use anyhow::Result;
use crossterm::event::EventStream;
use futures::StreamExt;
use tokio::time::{Instant, sleep_until};

use super::{
    draft::Draft,
    pane::{self, Footer, Pane},
    transcript::Transcript,
};
use crate::{
    Usd,
    cli::ui::{
        prompt::Prompt,
        render::Styles,
        text::{brief, short},
        usage,
    },
    client::{Event, Follower},
    home::Home,
    protocol::{
        Body, Thread, Update, method,
        params::{Folder, ItemsList, Page},
        project::Skill,
    },
};

/// A key answers an approval only after this long without a key, so that none is answered unread.
pub const QUIET: Duration = Duration::from_millis(600);
const RECALLED_ITEMS: usize = 40;

pub struct Session<'a> {
    pub follower: &'a mut Follower,
    pub thread: Thread,
    pub transcript: Transcript,
    pub draft: Draft,
    pub skills: Vec<Skill>,
    /// The first is on the screen.
    pub prompts: VecDeque<Prompt>,
    /// When a key was last pressed, or the first prompt appeared.
    pub stirred_at: Instant,
    /// Whether the draft is one key that may be an answer.
    pub holds_answer: bool,
    /// Whether the draft was begun before the first prompt appeared, and so is no answer to it.
    pub is_draft_older: bool,
    /// The messages that the model has yet to be given, with their keys.
    pub unread: Vec<(String, String)>,
    /// What Tab goes through, the chosen one last.
    pub completions: VecDeque<String>,
    pub is_offline: bool,
    pub has_quit: bool,
    context_percent: Option<u64>,
    cost: Option<Usd>,
}

pub async fn run(home: &Home, follower: &mut Follower, thread: Thread) -> Result<()> {
    let mut session = Session {
        follower,
        thread,
        transcript: Transcript::default(),
        draft: Draft::open(home.0.join("chat-history")),
        skills: Vec::new(),
        prompts: VecDeque::new(),
        stirred_at: Instant::now(),
        holds_answer: false,
        is_draft_older: false,
        unread: Vec::new(),
        completions: VecDeque::new(),
        is_offline: false,
        has_quit: false,
        context_percent: None,
        cost: None,
    };
    session.begin().await?;
    let mut pane = Pane::open()?;
    let mut terminal = EventStream::new();
    let mut quiet_since = None;
    while !session.has_quit {
        pane.draw(&std::mem::take(&mut session.transcript.finished), &session.footer())?;
        let awaits_quiet = !session.prompts.is_empty() && quiet_since != Some(session.stirred_at);
        let outcome = tokio::select! {
            // Keys come first, so that a pause of ours is not taken for one of the user's.
            biased;
            input = terminal.next() => match input {
                Some(Ok(input)) => session.take_input(input).await,
                None | Some(Err(_)) => break,
            },
            () = sleep_until(session.stirred_at + QUIET), if awaits_quiet => {
                quiet_since = Some(session.stirred_at);
                session.take_quiet().await
            }
            event = session.follower.next() => Ok(session.hear(event?).await?),
        };
        if let Err(error) = outcome {
            session.transcript.warn(&format!("{error:#}"));
        }
    }
    Ok(())
}

impl Session<'_> {
    /// Shows the end of the thread that the follower has just taken up.
    pub async fn begin(&mut self) -> Result<()> {
        let thread_id = self.follower.thread;
        let as_of = Some(self.follower.seq());
        self.transcript = Transcript::default();
        self.prompts.clear();
        self.unread.clear();
        self.context_percent = None;
        self.transcript
            .dim(&format!("thread {}; /help lists the keys and commands", short(thread_id)));
        let page = Page { sort_direction: Some("desc".into()), ..Page::default() };
        let params = ItemsList { thread_id, as_of, page, turn_id: None };
        for entry in
            self.follower.client.list(method::ItemsList, params, RECALLED_ITEMS).await?.iter().rev()
        {
            self.transcript.recall(&entry.item);
        }
        self.refresh().await?;
        let cwd = Some(self.thread.worktree_of.as_ref().unwrap_or(&self.thread.cwd).clone());
        let words = self.follower.client.call(method::InstructionsRead, &Folder { cwd }).await;
        self.skills = words.map(|words| words.skills).unwrap_or_default();
        self.skills.retain(|skill| !super::built_in::is_built_in(&skill.name));
        Ok(())
    }

    pub async fn refresh(&mut self) -> Result<()> {
        self.thread = self.follower.client.thread(self.follower.thread).await?;
        self.cost = usage::of_tree(&mut self.follower.client, &self.thread).await;
        Ok(())
    }

    async fn hear(&mut self, event: Event) -> Result<()> {
        self.is_offline = matches!(event, Event::Disconnected);
        let Event::Heard(heard) = event else {
            return if self.is_offline { Ok(()) } else { self.refresh().await };
        };
        self.transcript.take(&heard.update);
        match heard.update {
            Update::ActivityChanged { activity } => self.thread.activity = activity,
            Update::Used { token_usage } => {
                self.context_percent = (100 * token_usage.last.total_tokens)
                    .checked_div(token_usage.model_context_window);
                self.refresh().await?;
            }
            Update::ItemEnded { item, .. } => {
                if let Body::UserMessage { client_id: Some(key), .. } = item.body {
                    self.unread.retain(|(sent_under, _)| *sent_under != key);
                }
            }
            Update::TurnEnded { .. } => self.unread.clear(),
            Update::Asked(approval) => {
                self.prompts.push_back(Prompt::new(*approval));
                if self.prompts.len() == 1 {
                    self.pose();
                }
            }
            Update::Resolved { approval_id, .. } => {
                if self
                    .prompts
                    .front()
                    .is_some_and(|prompt| prompt.approval.approval_id == approval_id)
                {
                    self.prompts.pop_front();
                    self.transcript.dim("  It no longer waits.");
                    self.pose();
                }
                self.prompts.retain(|prompt| prompt.approval.approval_id != approval_id);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn pose(&mut self) {
        if let Some(prompt) = self.prompts.front() {
            self.transcript.line(Styles::stdout().approval(&prompt.approval));
            self.transcript.line(prompt.text());
            self.stirred_at = Instant::now();
            self.holds_answer = false;
            self.is_draft_older = !self.draft.text().is_empty();
        }
    }

    pub fn awaits_key(&self) -> bool {
        self.prompts.front().is_some_and(|prompt| prompt.approval.questions.is_empty())
    }

    fn footer(&self) -> Footer {
        let styles = Styles::stdout();
        let (width, _) = pane::size();
        let dim = |text: String| styles.on(brief(&text, width)).dim().to_string();
        let mut footer = Footer { rows: self.transcript.live_rows(width), ..Footer::default() };
        footer
            .rows
            .extend(self.unread.iter().map(|(_, text)| dim(format!("not yet read: {text}"))));
        let advice = match (self.awaits_key(), self.draft.text().is_empty()) {
            (true, true) if self.stirred_at.elapsed() >= QUIET => Some("One key answers."),
            _ if self.held_answer().is_some() => Some("Enter gives that answer."),
            (true, false) => Some("To answer, first send your message, or clear it with Ctrl-C."),
            _ => None,
        };
        footer.rows.extend(advice.map(|words| styles.on(words).yellow().to_string()));
        self.draft.draw(&mut footer, width);
        footer.rows.extend(self.suggestions().into_iter().map(dim));
        footer.rows.push(self.status(width));
        footer
    }

    fn status(&self, width: usize) -> String {
        let styles = Styles::stdout();
        let thread = &self.thread;
        if self.is_offline {
            return styles
                .on("The daemon is gone; waiting for it to come back")
                .yellow()
                .to_string();
        }
        let limit = thread.max_cost.map(|most| format!(" of {most}")).unwrap_or_default();
        let facts = [
            Some(brief(&format!("{}/{}", thread.model_provider, thread.model), 60)),
            thread.planning.then(|| "plan mode".into()),
            self.context_percent.map(|percent| format!("context {percent}%")),
            self.cost.map(|cost| format!("{cost}{limit}")),
        ];
        let facts = styles.on(Vec::from_iter(facts.into_iter().flatten()).join(" · ")).dim();
        match thread.activity.is_under_way() {
            true => format!(
                "{facts}  {}{}",
                styles.state(&thread.activity),
                styles.detail(&thread.activity, width)
            ),
            false => facts.to_string(),
        }
    }
}
