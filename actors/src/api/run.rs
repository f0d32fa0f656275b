//! The short way: a message in, and its result out.

use futures::{Stream, StreamExt, future::ready};
use schemars::JsonSchema;
use selvedge_core::{
    Error, Result,
    owner::{Fact, TurnFact},
    types::{
        Activity, GoalStatus, Run, TurnEnd, TurnId, Usage, private, schema_of_answer,
        value_of_answer,
    },
};
use serde::de::DeserializeOwned;

use super::Thread;
use crate::{Event, Happening, Message, Paging, TurnInfo, sync::blocking};

impl Thread {
    /// Sends `message`, and waits until its turn has ended. If the thread has a goal, it waits for that too.
    pub async fn run(&self, message: impl Into<Message>) -> Result<Run> {
        let first = self.turn(self.send(message).await?)?;
        let goal = self.goal().await?.filter(|goal| {
            goal.status == GoalStatus::Active || goal.updated_at >= first.started_at
        });
        let mut last = first.id;
        if goal.is_some() {
            self.wait().await?;
            last = self.turns(&Paging::newest(1))?.entries.pop().map_or(last, |turn| turn.id);
        }
        let (mut end, answer) = self.finished(last).await?;
        if let (TurnEnd::Completed, Some(_), Some(goal)) = (&end, goal, self.goal().await?) {
            end = private::end_of_goal(&goal);
        }
        let (thread, last) = (self.clone(), self.turn(last)?);
        let (usage, said) = blocking(move || thread.sum_up(&first, &last)).await?;
        Ok(private::run(self.id, if answer.is_empty() { said } else { answer }, end, usage))
    }

    /// The same, for an answer that is held to the schema of `T`. Any end but completion is [`Error::Unfinished`].
    pub async fn run_as<T: JsonSchema + DeserializeOwned>(
        &self,
        message: impl Into<Message>,
    ) -> Result<T> {
        value_of_answer(self.run(message.into().output_schema(schema_of_answer::<T>())).await?)
    }

    /// What these turns and the sub-agents that they made have used, and the last message in them.
    fn sum_up(&self, first: &TurnInfo, last: &TurnInfo) -> Result<(Usage, String)> {
        let (mut total, mut said) = (Usage::default(), String::new());
        for record in
            self.store().records(self.id, first.span.0).take((last.span.1 - first.span.0) as usize)
        {
            match record?.1.fact {
                Fact::Turn(TurnFact::Used { usage }) => total += usage.last,
                Fact::ItemEnded(item) if !item.abandoned => {
                    if let selvedge_core::types::Body::AgentMessage(text) = item.body {
                        said = text;
                    }
                }
                _ => {}
            }
        }
        let is_theirs = |at| (first.started_at..=last.ended_at.unwrap_or(u64::MAX)).contains(&at);
        for agent in self.descendants()?.into_iter().filter(|agent| is_theirs(agent.created_at)) {
            total += agent.usage;
        }
        Ok((total, said))
    }

    /// Waits until nothing more will wake it, and says how it has ended.
    pub async fn wait(&self) -> Result<Activity> {
        let feed = self.runtime.services().observer.feed(self.id)?;
        let mut changes = feed.present.subscribe();
        // Loading it takes up whatever it has left.
        self.look(|_| ()).await?;
        let at_rest = changes.wait_for(|present| {
            present.end.is_some() || !present.status.overrule(present.activity()).is_under_way()
        });
        let present = at_rest.await.map_err(|_| Error::Closed)?;
        present.end.clone().map_or(Ok(present.status.overrule(present.activity())), Err)
    }

    /// The events of `turn`, from its start to its end.
    pub fn events(
        &self,
        turn: TurnId,
    ) -> Result<impl Stream<Item = Result<Event>> + Send + Unpin + use<>> {
        let all = self.subscribe(Some(self.turn(turn)?.span.0 - 1))?;
        let up_to_end = futures::stream::unfold(Some(all), |all| async {
            let mut all = all?;
            let event = all.next().await?;
            let is_last =
                matches!(event, Ok(Event::Recorded { what: Happening::TurnEnded(_), .. }));
            Some((event, (!is_last).then_some(all)))
        });
        let is_own = move |event: &Result<Event>| {
            ready(!matches!(event, Ok(Event::Delta(delta)) if delta.turn != turn))
        };
        Ok(up_to_end.filter(is_own).boxed())
    }
}
