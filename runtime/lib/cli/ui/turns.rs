//! Reading a thread's whole history.

use anyhow::Result;

use crate::{
    ThreadId,
    client::Client,
    protocol::{
        Turn, method,
        params::{Page, TurnsList, TurnsPage},
    },
};

/// Calls `each` with every turn and all its items, a page at a time.
pub async fn each_turn(
    client: &mut Client,
    thread: ThreadId,
    mut each: impl FnMut(Turn) -> Result<()>,
) -> Result<()> {
    let page = Page { cursor: None, limit: Some(20), sort_direction: Some("asc".into()) };
    let turns = TurnsPage { page, items_view: Some("full".into()) };
    let mut params = TurnsList { thread_id: thread, as_of: None, turns };
    loop {
        let page = client.call(method::TurnsList, &params).await?;
        page.data.into_iter().try_for_each(&mut each)?;
        if page.next_cursor.is_none() {
            return Ok(());
        }
        params.turns.page.cursor = page.next_cursor;
    }
}
