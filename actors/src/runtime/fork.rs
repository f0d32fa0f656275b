use super::Thread;
use crate::{
    Paging, Result, TurnInfo,
    error::invalid,
    event::{Fact, Item, Json, Origin, Settings, TurnId},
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

        let mut past = Vec::new();
        for turn in kept {
            past.extend(retell(turn, first.clone().all(|paging| self.items(Some(turn), paging))?));
        }
        past.push(Fact::Rewritten(
            self.state_at(left.first().map_or(info.last_seq, |turn| turn.span.0 - 1)).await?.prompt,
        ));
        let origin =
            Origin { ephemeral: fork.ephemeral, forked_from: Some(self.id), ..Origin::default() };
        let settings = fork.settings.unwrap_or_else(|| Settings::clone(&info.settings));
        self.runtime.create(origin, settings, past, fork.idempotency_key.as_deref()).await
    }
}

fn retell(turn: &TurnInfo, items: Vec<Item>) -> impl Iterator<Item = Fact> {
    // A session that still runs stays with the thread that started it.
    let ended = items.into_iter().filter(|item| {
        item.receipt.is_some() || !matches!(item.body, crate::event::Body::Command { .. })
    });
    let items = ended.flat_map(|item| {
        [Fact::ItemStarted(Item { receipt: None, ..item.clone() }), Fact::ItemEnded(item)]
    });
    [Fact::TurnStarted(turn.id, Json::default())]
        .into_iter()
        .chain(items)
        .chain(turn.end.clone().map(Fact::TurnEnded))
}
