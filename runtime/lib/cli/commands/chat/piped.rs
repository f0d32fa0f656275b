//! With no terminal, each line is a turn.

use crate::{
    client::{Follower, fresh_key},
    protocol::{Input, TurnStatus, params::Request},
};
use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::cli::ui::{conversation::submit, terminal::note, text::safe, watch::Watch};

pub async fn run(follower: &mut Follower) -> Result<()> {
    if let Some(turn) =
        follower.turn(None).await?.filter(|turn| turn.status == TurnStatus::InProgress)
    {
        Watch::new(follower, Default::default()).join(turn).await?;
    }
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let text = match line.trim_start_matches('\u{feff}').trim() {
            "" => continue,
            "/quit" | "/exit" => break,
            "/help" => {
                note("Each line is a turn, and /quit leaves. The other commands need a terminal.");
                continue;
            }
            text => text.into(),
        };
        match submit(
            &mut follower.client,
            follower.thread,
            Request::new(vec![Input::Text { text }], fresh_key()),
        )
        .await
        {
            Ok(turn) => drop(Watch::new(follower, Default::default()).follow(turn.id).await?),
            Err(error) => note(safe(&format!("Not sent: {error:#}"))),
        }
    }
    Ok(())
}
