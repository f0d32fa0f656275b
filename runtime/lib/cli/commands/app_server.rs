//! `selvedge app-server`: the protocol on stdin and stdout, one JSON object a line, passed to and from the daemon.

use std::collections::HashSet;

use anyhow::{Result, bail};
use futures::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    sync::{Notify, mpsc},
};
use tokio_tungstenite::tungstenite::Message;

use crate::{
    cli::{connect, daemon::control},
    client::handshake,
    home::Home,
    protocol::{Frame, MAX_FRAME_BYTES, RpcError, params::ClientContext, response_frame},
};

#[derive(clap::Args)]
pub struct Args {
    /// stdio:// is a client of the daemon; unix://PATH or ws://IP:PORT is the daemon, in the foreground
    #[arg(long, default_value = "stdio://")]
    listen: Vec<crate::cli::daemon::Address>,
}

impl Args {
    pub fn is_daemon(&self) -> bool {
        self.listen != [crate::cli::daemon::Address::Stdio]
    }
}

pub async fn run(home: &Home, config: Map<String, Value>, args: Args) -> Result<()> {
    if args.is_daemon() {
        crate::cli::daemon::run(home, &args.listen, None).await
    } else {
        relay(home, config).await
    }
}

/// Ends when the input has ended and every request in it has its reply.
async fn relay(home: &Home, config: Map<String, Value>) -> Result<()> {
    let context = ClientContext { adopts: Some(true), ..connect::context(config) };
    let (mut to_daemon, mut from_daemon) =
        handshake(control::dial_or_start(home).await?, &context).await?.split();
    let unanswered = Mutex::new(HashSet::new());
    let answered = Notify::new();
    let (lines, mut unwritten) = mpsc::channel::<String>(64);
    let up = async {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Some(line) = next_line(&mut input).await? {
            match line.and_then(|line| Ok((Frame::parse(&line)?, line))) {
                Ok((frame, line)) => {
                    unanswered.lock().extend(frame.method.and(frame.id));
                    to_daemon.send(Message::binary(line)).await?;
                }
                Err(error) => lines.send(response_frame::<()>(&Value::Null, Err(error))).await?,
            }
        }
        while !unanswered.lock().is_empty() {
            answered.notified().await;
        }
        Ok(())
    };
    let down = async {
        while let Some(Ok(Message::Text(text))) = from_daemon.next().await {
            lines.send(text.as_str().into()).await?;
            if text.starts_with(r#"{"id":"#)
                && let Ok(Frame { id: Some(id), method: None, .. }) = Frame::parse(text.as_bytes())
            {
                unanswered.lock().remove(&id);
                answered.notify_one();
            }
        }
        bail!(
            "the daemon has gone; its work goes on when it is back, so connect again and resume the thread"
        )
    };
    let writer = tokio::task::spawn_blocking(move || {
        std::iter::from_fn(|| unwritten.blocking_recv())
            .try_for_each(|line| crate::cli::ui::terminal::print(format_args!("{line}\n")))
    });
    let outcome = tokio::select! { outcome = up => outcome, outcome = down => outcome };
    drop(lines);
    writer.await??;
    outcome
}

/// The next line that is not blank. One past the limit is skipped unkept.
async fn next_line(
    input: &mut (impl AsyncBufReadExt + Unpin),
) -> Result<Option<Result<Vec<u8>, RpcError>>> {
    let mut too_long = false;
    loop {
        let mut line = Vec::new();
        let read = input.take(MAX_FRAME_BYTES as u64 + 1).read_until(b'\n', &mut line).await?;
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if read > MAX_FRAME_BYTES && !line.ends_with(b"\n") {
            too_long = true;
        } else if too_long {
            return Ok(Some(Err(RpcError::too_large())));
        } else if read == 0 || !text.is_empty() {
            return Ok((read > 0).then(|| Ok(text.into())));
        }
    }
}
