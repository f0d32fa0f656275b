use std::collections::HashMap;

use selvedge_core::{
    Result, invalid,
    owner::{CallFact, Fact, PromptFact, Record, TurnFact},
    types::{Body, Json, Origin, Settings, TurnId},
};

use super::Thread;
use crate::{
    observer::{Paging, TurnInfo},
    sync::blocking,
};

/// How to fork a thread. By default, with all its ended turns and its settings.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fork {
    /// Leave out this turn and all later ones.
    pub before: Option<TurnId>,
    /// Leave out the turns after this one.
    pub through: Option<TurnId>,
    /// The fork's settings.
    pub settings: Option<Settings>,
    /// Whether it is unlisted, and deleted when it is unloaded.
    pub ephemeral: bool,
    /// Makes forking twice the same as forking once.
    pub idempotency_key: Option<String>,
}

impl Thread {
    /// Makes a new thread from this one's ended turns. No call is made again.
    pub async fn fork(&self, fork: Fork) -> Result<Thread> {
        let info = self.info()?;
        let first = Paging { as_of: Some(info.last_seq), ..Paging::default() };
        let turns = first.clone().all(|paging| self.turns(paging))?;
        let position = |id: TurnId| {
            turns
                .iter()
                .position(|turn| turn.id == id)
                .map_or_else(|| invalid(format!("the thread has no turn {id}")), Ok)
        };
        let cuts = [
            fork.before.map(position).transpose()?,
            fork.through.map(position).transpose()?.map(|at| at + 1),
            turns.iter().position(|turn| turn.end.is_none()),
        ];
        let (kept, left) = turns.split_at(cuts.into_iter().flatten().min().unwrap_or(turns.len()));

        let end = left.first().map_or(info.last_seq, |turn| turn.span.0 - 1);
        let thread = self.clone();
        let kept = kept.to_vec();
        let mut past = blocking(move || thread.retell(&kept, &first)).await?;
        past.extend(self.state_at(end).await?.into_prompt_facts());
        let origin =
            Origin { ephemeral: fork.ephemeral, forked_from: Some(self.id), ..Origin::default() };
        let mut settings = fork.settings.unwrap_or_else(|| Settings::clone(&info.settings));
        settings.lease = None;
        // A worktree is one thread's alone.
        if let Some(source) = info.worktree_of.filter(|_| settings.cwd == info.settings.cwd) {
            settings.cwd = source;
        }
        self.runtime
            .create(origin, settings, (past, Vec::new()), fork.idempotency_key.as_deref())
            .await
    }

    /// The items of `turns`, and the prompt as it grew, so that the fork can go back to any of them.
    fn retell(&self, turns: &[TurnInfo], first: &Paging) -> Result<Vec<Fact>> {
        let mut records = self.store().records(self.id, 0);
        let mut past = Vec::new();
        for turn in turns {
            // A session that still runs stays with the thread that started it.
            let items = first.clone().all(|paging| self.items(Some(turn), paging))?.into_iter();
            let ended = items.filter(|item| {
                item.receipt.is_some() || !matches!(item.body, Body::Command { .. })
            });
            let mut ended: HashMap<_, _> = ended.map(|item| (item.id, item)).collect();
            for record in records.by_ref() {
                let (seq, Record { fact, .. }) = record?;
                match fact {
                    // The prompt before the first turn: what a sub-agent was born knowing, or what a revert left.
                    Fact::Prompt(PromptFact::Rewritten { .. }) if seq < turns[0].span.0 => {
                        past = vec![fact]
                    }
                    _ if seq < turn.span.0 => {}
                    Fact::Turn(TurnFact::Started { id, .. }) => {
                        past.push(TurnFact::Started { id, options: Json::default() }.into())
                    }
                    Fact::ItemStarted(item) => {
                        let Some(item) = ended.remove(&item.id) else { continue };
                        let mut started = item.clone();
                        started.receipt = None;
                        past.extend([Fact::ItemStarted(started), Fact::ItemEnded(item)]);
                    }
                    Fact::Prompt(
                        PromptFact::Gathered { .. }
                        | PromptFact::Responded { .. }
                        | PromptFact::Rewritten { .. }
                        | PromptFact::Repaired { .. },
                    )
                    | Fact::Call(_, CallFact::Returned { .. }) => past.push(fact),
                    Fact::Turn(TurnFact::Ended { .. }) => {
                        past.push(fact);
                        break;
                    }
                    _ => {}
                }
            }
        }
        Ok(past)
    }
}
