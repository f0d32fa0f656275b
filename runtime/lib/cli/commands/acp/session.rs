//! One thread, as the editor sees it.

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
};

use agent_client_protocol::v1::{
    Responder,
    schema::{
        AvailableCommandsUpdate, ConfigOptionUpdate, ContentBlock, ContentChunk, CurrentModeUpdate,
        PromptResponse, RequestPermissionOutcome, RequestPermissionRequest, SessionId,
        SessionNotification, SessionUpdate, StopReason,
    },
};
use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{options, refusal, translate};
use crate::{
    Answer, ItemId, TurnId,
    cli::ui::slash::{self, Done},
    client::{Follower, fresh_key},
    history::AskId,
    protocol::{
        Approval, Body, Delta, Input, Item, Turn, TurnStatus, Update, method,
        params::{Request, TurnInterrupt, TurnStart},
    },
};

const TOO_LATE: &str = "\n\n(Your answer did not count: it had been settled elsewhere.)\n\n";

pub type Editor = agent_client_protocol::v1::ConnectionTo<agent_client_protocol::Client>;

pub enum Order {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse>),
    Cancel,
    OfferCommands,
    Answer(Box<Approval>, Answer),
}

pub struct Session {
    id: SessionId,
    editor: Editor,
    follower: Follower,
    cwd: PathBuf,
    orders: mpsc::WeakSender<Order>,
    prompts: Vec<(TurnId, Responder<PromptResponse>)>,
    /// The keys of messages that the editor sent, and so shows already.
    own_messages: Vec<String>,
    said: HashMap<ItemId, usize>,
    asking: HashMap<AskId, AbortOnDropHandle<()>>,
    /// The protocol's core has no questions, so one ends the prompt, and the next prompt answers it.
    questions: VecDeque<Approval>,
    /// Whether a question that the editor shows has been settled elsewhere since its last prompt.
    shows_stale_question: bool,
    turn: Option<TurnId>,
}

fn chunk(text: impl Into<String>) -> ContentChunk {
    ContentChunk::new(text.into().into())
}

impl Session {
    pub fn new(
        id: SessionId,
        editor: Editor,
        follower: Follower,
        cwd: PathBuf,
        orders: mpsc::WeakSender<Order>,
    ) -> Self {
        Self {
            id,
            editor,
            follower,
            cwd,
            orders,
            prompts: Vec::new(),
            own_messages: Vec::new(),
            said: HashMap::new(),
            asking: HashMap::new(),
            questions: VecDeque::new(),
            shows_stale_question: false,
            turn: None,
        }
    }

    fn tell(&self, update: SessionUpdate) -> Result<()> {
        Ok(self.editor.send_notification(SessionNotification::new(self.id.clone(), update))?)
    }

    pub async fn replay(&mut self) -> Result<()> {
        for item in self.follower.items(None).await?.iter().filter(|item| !item.abandoned) {
            match item.status {
                Some(_) => self.tell(SessionUpdate::ToolCall(translate::call(item, &self.cwd)))?,
                None => self.ended(item)?,
            }
        }
        let latest = self.follower.turn(None).await?;
        self.turn = latest.filter(|turn| turn.status == TurnStatus::InProgress).map(|turn| turn.id);
        Ok(())
    }

    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) {
        let failure = loop {
            let step = tokio::select! {
                event = self.follower.next() => event.and_then(|event| event.into_update().map_or(Ok(()), |update| self.show(update))),
                order = orders.recv() => match order {
                    Some(order) => self.obey(order).await,
                    None => Err(anyhow::anyhow!("the session was loaded again")),
                },
            };
            if let Err(error) = step {
                break refusal(error);
            }
        };
        self.prompts
            .into_iter()
            .for_each(|(_, responder)| drop(responder.respond_with_error(failure.clone())));
    }

    async fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Prompt(blocks, responder) => match self.submit(blocks).await {
                Ok(Some(turn)) => self.prompts.push((turn, responder)),
                Ok(None) => responder.respond(PromptResponse::new(StopReason::EndTurn))?,
                Err(error) => responder.respond_with_error(refusal(error))?,
            },
            Order::Cancel => {
                let params = TurnInterrupt { thread_id: self.follower.thread, turn_id: None };
                // It is refused if the turn has just ended by itself.
                drop(self.follower.client.call(method::TurnInterrupt, &params).await);
            }
            Order::Answer(approval, answer) => {
                if !self.follower.client.answer(&approval, answer).await? {
                    self.tell(SessionUpdate::AgentMessageChunk(chunk(TOO_LATE)))?;
                }
            }
            Order::OfferCommands => {
                let commands = options::commands(&mut self.follower.client, &self.cwd).await;
                self.tell(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(
                    commands,
                )))?;
            }
        }
        Ok(())
    }

    /// The turn whose end answers the prompt, if there is one to wait for.
    async fn submit(&mut self, blocks: Vec<ContentBlock>) -> Result<Option<TurnId>> {
        let input = blocks.into_iter().map(translate::input).collect::<Result<Vec<_>>>()?;
        if let Some(done) =
            slash::run(&mut self.follower.client, self.follower.thread, &Input::text_of(&input))
                .await?
        {
            return self.show_done(done).await;
        }
        let may_be_stale = std::mem::take(&mut self.shows_stale_question);
        if !self.questions.is_empty() {
            let has_counted = !may_be_stale && self.answer_first(Input::text_of(&input)).await?;
            if !has_counted {
                self.tell(SessionUpdate::AgentMessageChunk(chunk(TOO_LATE)))?;
            }
            self.pose()?;
            return Ok(self.turn.filter(|_| self.questions.is_empty()));
        }
        let key = fresh_key();
        let params = TurnStart {
            thread_id: self.follower.thread,
            request: Request::new(input, key.clone()),
        };
        let turn = self.follower.client.call(method::TurnStart, &params).await?.turn;
        self.own_messages.push(key);
        Ok(Some(turn.id))
    }

    /// Returns whether the answer counted.
    async fn answer_first(&mut self, words: String) -> Result<bool> {
        let Some(asked) = self.questions.pop_front() else { return Ok(false) };
        let replies =
            asked.questions.iter().map(|question| (question.id.clone(), vec![words.clone()]));
        self.follower.client.answer(&asked, Answer::Replies(replies.collect())).await
    }

    async fn show_done(&mut self, done: Done) -> Result<Option<TurnId>> {
        let words = match done {
            Done::Started(turn) => return Ok(Some(turn)),
            Done::Said(words) => words,
            // Indented, since a diff may hold a fence of any length.
            Done::Diff(diff) => diff.lines().map(|line| format!("    {line}\n")).collect(),
        };
        let options = options::of(&mut self.follower.client, self.follower.thread).await?;
        self.tell(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
            options.modes.current_mode_id,
        )))?;
        self.tell(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(options.all)))?;
        self.tell(SessionUpdate::AgentMessageChunk(chunk(words))).map(|()| None)
    }

    fn pose(&self) -> Result<()> {
        let text = self.questions.front().map(translate::questions);
        text.map_or(Ok(()), |text| self.tell(SessionUpdate::AgentMessageChunk(chunk(text))))
    }

    fn show(&mut self, update: Update) -> Result<()> {
        match update {
            Update::TurnStarted { turn } => self.turn = Some(turn.id),
            Update::TurnEnded { turn } => self.conclude(&turn)?,
            Update::Said(Delta { item_id, delta, .. }) => {
                *self.said.entry(item_id).or_default() += delta.len();
                self.tell(SessionUpdate::AgentMessageChunk(chunk(delta)))?;
            }
            Update::Thought(Delta { delta, .. }) => {
                self.tell(SessionUpdate::AgentThoughtChunk(chunk(delta)))?
            }
            Update::ItemStarted { item, .. } if item.status.is_some() => {
                self.tell(SessionUpdate::ToolCall(translate::call(&item, &self.cwd)))?
            }
            Update::ItemEnded { item, .. } => self.ended(&item)?,
            Update::Planned { plan, .. } => {
                self.tell(SessionUpdate::Plan(translate::plan(plan)))?
            }
            Update::Asked(approval) if approval.questions.is_empty() => self.ask(approval),
            Update::Asked(approval) => {
                self.questions.push_back(*approval);
                if self.questions.len() == 1 {
                    self.pose()?;
                }
                self.prompts.drain(..).try_for_each(|(_, responder)| {
                    responder.respond(PromptResponse::new(StopReason::EndTurn))
                })?;
            }
            Update::Resolved { approval_id, .. } => {
                self.asking.remove(&approval_id);
                let was_posed =
                    self.questions.front().is_some_and(|front| front.approval_id == approval_id);
                self.questions.retain(|asked| asked.approval_id != approval_id);
                if was_posed {
                    self.shows_stale_question = true;
                    self.pose()?;
                }
            }
            Update::Warned { message } => {
                self.tell(SessionUpdate::AgentThoughtChunk(chunk(message + "\n")))?
            }
            Update::Retrying { error, .. } => {
                self.tell(SessionUpdate::AgentThoughtChunk(chunk(error.message + "\n")))?
            }
            _ => {}
        }
        Ok(())
    }

    fn ended(&mut self, item: &Item) -> Result<()> {
        match &item.body {
            Body::UserMessage { client_id: Some(key), .. } if self.own_messages.contains(key) => {
                Ok(())
            }
            Body::UserMessage { content, .. } => {
                self.tell(SessionUpdate::UserMessageChunk(chunk(Input::text_of(content))))
            }
            Body::AgentMessage { text } => {
                let unsaid = text
                    .get(self.said.remove(&item.id).unwrap_or(0)..)
                    .filter(|text| !text.is_empty());
                let rest = if item.abandoned { Some("\n\n(cut short)\n\n") } else { unsaid };
                rest.map_or(Ok(()), |text| self.tell(SessionUpdate::AgentMessageChunk(chunk(text))))
            }
            _ if item.status.is_some() => {
                self.tell(SessionUpdate::ToolCallUpdate(translate::call(item, &self.cwd).into()))
            }
            _ => Ok(()),
        }
    }

    fn ask(&mut self, approval: Box<Approval>) {
        let (choices, options): (Vec<_>, _) = translate::options(&approval).into_iter().unzip();
        let request = RequestPermissionRequest::new(
            self.id.clone(),
            translate::proposal(&approval, &self.cwd),
            options,
        );
        let id = approval.approval_id;
        let reply = self.editor.send_request(request).block_task();
        let orders = self.orders.clone();
        // Without a choice it goes on waiting, for any other client.
        let waiting = async move {
            if let Ok(RequestPermissionOutcome::Selected(chosen)) =
                reply.await.map(|reply| reply.outcome)
                && let Some((_, answer)) =
                    choices.into_iter().find(|(id, _)| **id == *chosen.option_id.0)
                && let Some(orders) = orders.upgrade()
            {
                drop(orders.send(Order::Answer(approval, answer)).await);
            }
        };
        self.asking.insert(id, AbortOnDropHandle::new(tokio::spawn(waiting)));
    }

    fn conclude(&mut self, turn: &Turn) -> Result<()> {
        let reason = match (&turn.error, turn.status) {
            (Some(error), _) if error.is_budget() => Ok(StopReason::MaxTurnRequests),
            (Some(error), _) => Err(refusal(anyhow::Error::msg(error.message.clone()))),
            (None, TurnStatus::Interrupted) => Ok(StopReason::Cancelled),
            _ => Ok(StopReason::EndTurn),
        };
        self.turn = None;
        let mut waiting = self.prompts.extract_if(.., |(id, _)| *id == turn.id);
        Ok(waiting.try_for_each(|(_, responder)| {
            responder.respond_with_result(reason.clone().map(PromptResponse::new))
        })?)
    }
}
