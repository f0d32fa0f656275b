//! What a line does once it is entered.

use anyhow::{Result, bail};

use super::{built_in::OWN, session::Session};
use crate::{
    cli::{
        commands::ls,
        ui::{
            conversation::submit,
            names,
            render::Styles,
            slash::{self, Done},
        },
    },
    client::fresh_key,
    protocol::{
        Input,
        editing::ShellCommand,
        method,
        params::{Overrides, Request, ThreadFork, ThreadList, ThreadStart, TurnsList},
    },
};

const KEYS: &str =
    "Enter sends, and steers a turn that runs. Alt-Enter, Ctrl-J or \\ then Enter adds a line.
Up recalls. Tab completes @file and /command. !COMMAND runs it yourself, with no sandbox.
Esc or Ctrl-C interrupts. Ctrl-D leaves, and the work goes on.";

const LISTED_THREADS: usize = 15;

impl Session<'_> {
    /// Each with what it does. Skills are among them.
    pub fn commands(&self) -> impl Iterator<Item = (String, String)> {
        let shared = slash::COMMANDS
            .map(|command| (command.name, format!("{} · {}", command.arguments, command.about)));
        let own = OWN.map(|(name, about)| (name, about.to_string()));
        let skills = self
            .skills
            .iter()
            .map(|skill| (skill.name.as_str(), format!("· {}", skill.description)));
        shared
            .into_iter()
            .chain(own)
            .chain(skills)
            .map(|(name, about)| (format!("/{name}"), about.trim().into()))
    }

    /// A message that could not be sent stays in the draft. A command does not, or the next would
    /// be typed onto its end; Up recalls it.
    pub async fn enter(&mut self) -> Result<()> {
        let line = self.draft.take();
        let outcome = self.carry_out(line.trim()).await;
        if outcome.is_err() && !line.trim_start().starts_with('/') {
            self.draft.set(line);
        }
        outcome
    }

    async fn carry_out(&mut self, line: &str) -> Result<()> {
        let command = slash::split(line).filter(|(name, _)| !name.contains('/'));
        let is_asked = !self.prompts.is_empty() && !self.awaits_key() && !self.is_draft_older;
        match command.as_ref().map(|(name, rest)| (name.as_str(), *rest)) {
            _ if line.is_empty() => Ok(()),
            Some(("quit" | "exit", _)) => {
                self.has_quit = true;
                Ok(())
            }
            Some(("help", _)) => {
                let commands: String =
                    self.commands().map(|(name, about)| format!("\n{name} {about}")).collect();
                self.transcript.dim(&format!("{KEYS}{commands}"));
                Ok(())
            }
            Some(("new" | "clear", _)) => self.start_new().await,
            Some(("resume", name)) => self.resume(name).await,
            Some((name, _))
                if self.skills.iter().all(|skill| !skill.name.eq_ignore_ascii_case(name)) =>
            {
                self.command(name, line).await
            }
            None if is_asked && !line.starts_with('!') => self.reply(line.into()).await,
            _ => self.send(line).await,
        }
    }

    async fn send(&mut self, line: &str) -> Result<()> {
        self.ensure_online()?;
        let client = &mut self.follower.client;
        let thread_id = self.follower.thread;
        let key = fresh_key();
        if let Some(command) = line.strip_prefix('!') {
            let params = ShellCommand {
                thread_id,
                command: command.trim().into(),
                timeout_ms: None,
                idempotency_key: Some(key),
            };
            return client.call(method::ShellCommand, &params).await.map(drop);
        }
        let mut input = vec![Input::Text { text: line.into() }];
        // A checkout's files differ from the user's, and its agent reads them itself.
        if self.thread.worktree_of.is_none() {
            input.extend(super::mentions::files_in(line, &self.thread.cwd)?);
        }
        submit(client, thread_id, Request::new(input, key.clone())).await?;
        self.unread.push((key, line.into()));
        Ok(())
    }

    async fn command(&mut self, name: &str, line: &str) -> Result<()> {
        self.ensure_online()?;
        match slash::run(&mut self.follower.client, self.follower.thread, line).await? {
            Some(Done::Said(words)) => self.transcript.dim(&words),
            Some(Done::Diff(diff)) => self.transcript.line(Styles::stdout().diff("", &diff)),
            Some(Done::Started(_)) => {}
            None => bail!("there is no command /{name}; /help lists them"),
        }
        self.refresh().await
    }

    async fn resume(&mut self, name: &str) -> Result<()> {
        self.ensure_online()?;
        let client = &mut self.follower.client;
        if name.is_empty() {
            let under = Some(
                crate::config::top_of(self.thread.worktree_of.as_ref().unwrap_or(&self.thread.cwd))
                    .into(),
            );
            let params =
                ThreadList { sort_key: Some("updated_at".into()), under, ..ThreadList::default() };
            for thread in client.list(method::ThreadList, params, LISTED_THREADS).await? {
                self.transcript.line(ls::row(client, &thread).await);
            }
            self.transcript.dim("Go on with one by /resume and its name, or a piece of its id.");
            return Ok(());
        }
        let wanted = names::thread(client, name).await?;
        client.thread(wanted).await?;
        self.switch_to(wanted).await
    }

    async fn start_new(&mut self) -> Result<()> {
        self.ensure_online()?;
        // A fork from before the first turn has every setting and guard, and no conversation.
        let client = &mut self.follower.client;
        let thread_id = self.thread.id;
        let mut oldest = TurnsList::without_items(thread_id);
        oldest.turns.page.sort_direction = Some("asc".into());
        let Some(first) = client.list(method::TurnsList, oldest, 1).await?.pop() else {
            self.transcript.dim("This thread is new already.");
            return Ok(());
        };
        let start = ThreadStart { idempotency_key: Some(fresh_key()), ..ThreadStart::default() };
        let fork = ThreadFork {
            thread_id,
            start,
            before_turn_id: Some(first.id),
            ..ThreadFork::default()
        };
        let fresh = client.call(method::ThreadFork, &fork).await?.thread.id;
        self.switch_to(fresh).await
    }

    async fn switch_to(&mut self, wanted: crate::ThreadId) -> Result<()> {
        self.follower.client.call(method::ThreadUnsubscribe, &self.follower.thread.into()).await?;
        self.follower.thread = wanted;
        self.follower.start_afresh(Overrides::default()).await?;
        self.begin().await
    }
}
