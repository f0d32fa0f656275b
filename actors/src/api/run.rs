//! The short way: a message in, and its result out.

use futures::{Stream, StreamExt, future::ready};
use schemars::JsonSchema;
use selvedge_core::{
    Result,
    owner::{Fact, TurnFact},
    types::{GoalStatus, Run, TurnId, Usage, schema_of_answer, value_of_answer},
};
use serde::de::DeserializeOwned;

use super::Thread;
use crate::{Event, Happening, Message, Paging, TurnInfo, sync::blocking};

impl Thread {
    /// Sends `message`, and waits until its turn has ended. If the thread has a goal or a checkout, it
    /// waits for the whole job.
    pub async fn run(&self, message: impl Into<Message>) -> Result<Run> {
        let first = self.turn(self.send(message).await?)?;
        let has_goal = self.goal().await?.is_some_and(|goal| {
            goal.status == GoalStatus::Active || goal.updated_at >= first.started_at
        });
        let mut last = first.id;
        let (mut end, mut answer) = self.finished(last).await?;
        if has_goal || self.info()?.worktree_of.is_some() {
            self.wait().await?;
            last = self.turns(&Paging::newest(1))?.entries.pop().map_or(last, |turn| turn.id);
            let of_job =
                self.look(|state| (state.end_of_run(), state.last_answer().to_owned())).await?;
            end = of_job.0.unwrap_or(end);
            answer = of_job.1;
        }
        let thread = self.clone();
        let last = self.turn(last)?;
        let usage = blocking(move || thread.sum_up(&first, &last)).await?;
        Ok(Run::new(self.id, answer, end, usage))
    }

    /// The same, for an answer that is held to the schema of `T`. Any end but completion is [`Error::Unfinished`].
    pub async fn run_as<T: JsonSchema + DeserializeOwned>(
        &self,
        message: impl Into<Message>,
    ) -> Result<T> {
        value_of_answer(self.run(message.into().output_schema(schema_of_answer::<T>())).await?)
    }

    /// What these turns and the sub-agents that they made have used.
    fn sum_up(&self, first: &TurnInfo, last: &TurnInfo) -> Result<Usage> {
        let mut total = Usage::default();
        let records = self.store().records(self.id, first.span.0);
        for record in records.take((last.span.1 - first.span.0) as usize) {
            if let Fact::Turn(TurnFact::Used { usage }) = record?.1.fact {
                total += usage.last;
            }
        }
        let is_theirs = |at| (first.started_at..=last.ended_at.unwrap_or(u64::MAX)).contains(&at);
        for agent in self.descendants()?.into_iter().filter(|agent| is_theirs(agent.created_at)) {
            total += agent.usage;
        }
        Ok(total)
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
