//! What each key does.

use crate::protocol::{editing::FileSearch, method, params::TurnInterrupt};
use anyhow::{Result, ensure};
use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tokio::time::Instant;

use super::session::{QUIET, Session};

const MAX_COMPLETIONS: usize = 6;

impl Session<'_> {
    pub async fn take_input(&mut self, input: Event) -> Result<()> {
        self.is_draft_older &= !self.draft.text().is_empty();
        let held = self.held_answer();
        self.holds_answer &= !matches!(input, Event::Key(_) | Event::Paste(_));
        match input {
            Event::Paste(text) => {
                self.draft.replace(0, &text.replace("\r\n", "\n").replace('\r', "\n"))
            }
            Event::Key(key) if key.code == KeyCode::Tab => return self.complete().await,
            Event::Key(key) => {
                self.completions.clear();
                let was_quiet =
                    std::mem::replace(&mut self.stirred_at, Instant::now()).elapsed() >= QUIET;
                return self.press(key, was_quiet, held).await;
            }
            _ => {}
        }
        self.completions.clear();
        Ok(())
    }

    async fn press(&mut self, key: KeyEvent, was_quiet: bool, held: Option<char>) -> Result<()> {
        let is_blank = self.draft.text().is_empty();
        let is_control = key.modifiers == KeyModifiers::CONTROL;
        let is_plain = key.modifiers.difference(KeyModifiers::SHIFT).is_empty();
        match key.code {
            KeyCode::Char('c') if is_control && !is_blank => drop(self.draft.take()),
            KeyCode::Char('d') if is_control && is_blank => self.has_quit = true,
            KeyCode::Char('c') if is_control && self.is_offline => self.has_quit = true,
            KeyCode::Char('c') if is_control => self.interrupt().await?,
            KeyCode::Esc => self.interrupt().await?,
            KeyCode::Char('j') if is_control => self.draft.replace(0, "\n"),
            KeyCode::Enter if !key.modifiers.is_empty() => self.draft.replace(0, "\n"),
            KeyCode::Enter if self.draft.halves().0.ends_with('\\') => self.draft.replace(1, "\n"),
            KeyCode::Enter if held.is_some() => self.give_held_answer().await?,
            KeyCode::Enter => self.enter().await?,
            KeyCode::Up => self.draft.up(),
            KeyCode::Down => self.draft.down(),
            KeyCode::Char(again) if is_plain && held == Some(again) => self.holds_answer = true,
            KeyCode::Char('y' | 'n' | 'S' | 'A' | 'c') if is_plain && is_blank && was_quiet => {
                self.holds_answer = self.awaits_key();
                self.draft.edit(key);
            }
            _ => self.draft.edit(key),
        }
        Ok(())
    }

    /// A key that answers the approval, unless it turns out to be the first letter of a message.
    pub fn held_answer(&self) -> Option<char> {
        self.draft.text().chars().next().filter(|_| self.holds_answer && self.awaits_key())
    }

    /// No key has come for a while. What lasts is a capital, and waits for Enter.
    pub async fn take_quiet(&mut self) -> Result<()> {
        if self.held_answer().is_some_and(|choice| choice.is_lowercase()) {
            self.give_held_answer().await?;
        }
        Ok(())
    }

    async fn give_held_answer(&mut self) -> Result<()> {
        let choice = self.draft.text().to_string();
        self.holds_answer = false;
        self.draft.set(String::new());
        self.reply(choice).await
    }

    pub fn ensure_online(&self) -> Result<()> {
        ensure!(
            !self.is_offline,
            "the daemon is gone, so that was not sent; `selvedge daemon start` starts it"
        );
        Ok(())
    }

    async fn interrupt(&mut self) -> Result<()> {
        self.ensure_online()?;
        let client = &mut self.follower.client;
        let thread_id = self.follower.thread;
        if !self.thread.activity.is_under_way() {
            self.transcript.dim("Nothing runs. Ctrl-D leaves.");
        } else if client
            .call(method::TurnInterrupt, &TurnInterrupt { thread_id, turn_id: None })
            .await
            .is_err()
        {
            // With no turn, it is the sub-agents that work.
            client.call(method::ThreadStop, &thread_id.into()).await?;
        }
        Ok(())
    }

    pub async fn reply(&mut self, typed: String) -> Result<()> {
        self.ensure_online()?;
        let Some(prompt) = self.prompts.front_mut() else { return Ok(()) };
        let Some(answer) = prompt.take(typed) else {
            self.transcript.line(prompt.text());
            return Ok(());
        };
        let words = if answer.accepts() { "  Allowed." } else { "  Answered." };
        let was_first = self.follower.client.answer(&prompt.approval, answer).await?;
        self.transcript.dim(if was_first { words } else { crate::cli::ui::prompt::TOO_LATE });
        self.prompts.pop_front();
        self.pose();
        Ok(())
    }

    async fn complete(&mut self) -> Result<()> {
        let typed = self.completions.back().map_or(self.draft.word(), String::as_str).to_string();
        if let (true, Some(query)) = (self.completions.is_empty(), typed.strip_prefix('@')) {
            self.ensure_online()?;
            let params = FileSearch { query: query.into(), roots: vec![self.thread.cwd.clone()] };
            let files = self.follower.client.call(method::FileSearch, &params).await?.files;
            self.completions =
                files.iter().take(MAX_COMPLETIONS).map(|file| format!("@{}", file.path)).collect();
        } else if self.completions.is_empty() {
            self.completions = self.matching_commands().map(|(name, _)| name).collect();
        }
        if let Some(next) = self.completions.pop_front() {
            self.draft.replace(typed.len(), &next);
            self.completions.push_back(next);
        }
        Ok(())
    }

    fn matching_commands(&self) -> impl Iterator<Item = (String, String)> {
        let typed = self.draft.text().to_lowercase();
        self.commands().filter(move |(name, _)| !typed.is_empty() && name.starts_with(&typed))
    }

    pub fn suggestions(&self) -> Vec<String> {
        if self.completions.len() > 1 {
            return self
                .completions
                .iter()
                .take(self.completions.len() - 1)
                .map(|completion| format!("Tab: {completion}"))
                .collect();
        }
        self.matching_commands()
            .take(2 * MAX_COMPLETIONS)
            .map(|(name, about)| format!("{name} {about}"))
            .collect()
    }
}
