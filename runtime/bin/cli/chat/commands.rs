//! What a line does once it is entered.

use anyhow::{Result, bail};
use selvedge::{
    client::fresh_key,
    protocol::{
        Input,
        editing::ShellCommand,
        method,
        params::{Overrides, Request, ThreadList},
    },
};

use super::session::Session;
use crate::{
    cli::{converse::submit, ls, names, render::Ink},
    slash::{self, Done},
};

const KEYS: &str =
    "Enter sends, and steers a turn that runs. Alt-Enter, Ctrl-J or \\ then Enter adds a line.
Up recalls. Tab completes @file and /command. !COMMAND runs it yourself, with no sandbox.
Esc or Ctrl-C interrupts. Ctrl-D leaves, and the work goes on.";
const OWN: [(&str, &str); 3] = [
    ("resume", "[THREAD] · list this project's threads, or go on with one"),
    ("help", "· list the keys and commands"),
    ("quit", "· leave"),
];
const LISTED_THREADS: usize = 15;

/// A skill of such a name is left out, so that a project cannot change what a command does.
pub fn is_built_in(name: &str) -> bool {
    slash::is_command(name) || OWN.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
}

impl Session<'_> {
    /// Each with what it does. Skills are among them.
    pub fn commands(&self) -> impl Iterator<Item = (String, String)> {
        let shared =
            slash::COMMANDS.map(|it| (it.name, format!("{} · {}", it.arguments, it.about)));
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

    /// A line that could not be carried out stays in the draft.
    pub async fn enter(&mut self) -> Result<()> {
        let line = self.draft.take();
        let outcome = self.carry_out(line.trim()).await;
        if outcome.is_err() {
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
        let (client, thread_id, key) =
            (&mut self.follower.client, self.follower.thread, fresh_key());
        if let Some(command) = line.strip_prefix('!') {
            let params = ShellCommand {
                thread_id,
                command: command.trim().into(),
                timeout_ms: None,
                idempotency_key: Some(key),
            };
            return client.call(method::ShellCommand, &params).await.map(drop);
        }
        submit(
            client,
            thread_id,
            Request::new(vec![Input::Text { text: line.into() }], key.clone()),
        )
        .await?;
        self.unread.push((key, line.into()));
        Ok(())
    }

    async fn command(&mut self, name: &str, line: &str) -> Result<()> {
        self.ensure_online()?;
        match slash::run(&mut self.follower.client, self.follower.thread, line).await? {
            Some(Done::Said(words)) => self.transcript.dim(&words),
            Some(Done::Diff(diff)) => self.transcript.line(Ink::stdout().diff("", &diff)),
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
                selvedge::config::top_of(
                    self.thread.worktree_of.as_ref().unwrap_or(&self.thread.cwd),
                )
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
        client.call(method::ThreadUnsubscribe, &self.follower.thread.into()).await?;
        self.follower.thread = wanted;
        self.follower.start_afresh(Overrides::default()).await?;
        self.begin().await
    }
}
