//! Asking the person at the terminal.

use std::io::{self, ErrorKind, IsTerminal};

use nix::sys::termios::{FlushArg, tcflush};
use tokio::net::unix::pipe;

use super::text::brief;
use crate::{Answer, history::Question, protocol::Approval};

pub const TOO_LATE: &str = "  Your answer did not count: it had been settled elsewhere.";

/// The terminal, read without blocking, so that a prompt can be withdrawn when another client answers.
pub struct Keyboard(pipe::Receiver);

impl Keyboard {
    pub fn open() -> Option<Self> {
        pipe::OpenOptions::new()
            .unchecked(true)
            .open_receiver("/dev/tty")
            .ok()
            .filter(|_| io::stderr().is_terminal())
            .map(Self)
    }

    /// What was typed before a prompt must not answer it.
    pub fn discard(&self) {
        let _best_effort = tcflush(&self.0, FlushArg::TCIFLUSH);
    }

    /// `None` at the end of input.
    pub async fn line(&self) -> Option<String> {
        let mut line = [0; 4096];
        loop {
            self.0.readable().await.ok()?;
            match self.0.try_read(&mut line) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return None,
                Ok(read) => return Some(String::from_utf8_lossy(&line[..read]).trim().into()),
            }
        }
    }
}

/// An approval that is being answered, a line at a time.
pub struct Prompt {
    pub approval: Approval,
    replies: Vec<String>,
}

/// One reply for each question. A number picks that option.
pub fn replies(questions: &[Question], typed: &[String]) -> Answer {
    let reply = |(question, typed): (&Question, &String)| {
        let option = typed
            .parse::<usize>()
            .ok()
            .and_then(|number| question.options.get(number.checked_sub(1)?));
        (question.id.clone(), vec![option.map_or(typed, |option| &option.label).clone()])
    };
    Answer::Replies(questions.iter().zip(typed).map(reply).collect())
}

impl Prompt {
    pub fn new(approval: Approval) -> Self {
        Self { approval, replies: Vec::new() }
    }

    pub fn text(&self) -> String {
        match (self.approval.questions.len(), self.approval.for_good()) {
            (0, None) => {
                "  Allow? [y]es, [n]o, [S]ame again in this thread, [c]ancel the turn: ".into()
            }
            (0, Some((_, covered))) => format!(
                "  Allow? [y]es, [n]o, [S]ame again in this thread, [A]lways `{}` in {}, [c]ancel the turn: ",
                brief(&covered, 4096),
                brief(&self.approval.scope(), 200)
            ),
            (1, _) => "  Your answer: ".into(),
            (all, _) => format!("  Your answer, {} of {all}: ", self.replies.len() + 1),
        }
    }

    /// `None` means that it asks again.
    pub fn take(&mut self, line: String) -> Option<Answer> {
        if !self.approval.questions.is_empty() && !line.starts_with("/decline") {
            self.replies.extend(Some(line).filter(|line| !line.is_empty()));
            return (self.replies.len() >= self.approval.questions.len())
                .then(|| replies(&self.approval.questions, &self.replies));
        }
        if let Some(("decline", reason)) =
            crate::cli::ui::slash::split(&line).as_ref().map(|(name, rest)| (name.as_str(), *rest))
        {
            return Some(crate::cli::ui::slash::declining(reason));
        }
        if let Some((word, reason)) = line.split_once([' ', ','])
            && ["n", "no"].contains(&word.to_lowercase().as_str())
        {
            return Some(Answer::DeclineBecause(reason.trim().into()));
        }
        match line.to_lowercase().as_str() {
            "y" | "yes" => Some(Answer::Accept),
            "n" | "no" => Some(Answer::Decline),
            "s" | "session" => Some(Answer::AcceptForSession),
            "a" | "always" => self.approval.for_good().map(|(answer, _)| answer),
            "c" | "cancel" => Some(Answer::Cancel),
            _ => None,
        }
    }
}
