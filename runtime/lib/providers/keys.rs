//! Tokens that a command prints, for providers whose keys do not last.

use std::{
    collections::HashMap,
    process::Stdio,
    time::{Duration, Instant},
};

use tokio::{process::Command, sync::Mutex, time::timeout};

use crate::model::{Fault, FaultKind};

/// Well within the hour for which the clouds' tokens last.
const KEPT_FOR: Duration = Duration::from_secs(300);
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Tokens(Mutex<HashMap<Vec<String>, (Instant, String)>>);

impl Tokens {
    /// `argv` is not empty.
    pub async fn printed_by(&self, argv: &[String]) -> Result<String, Fault> {
        let mut kept = self.0.lock().await;
        if let Some((_, token)) = kept.get(argv).filter(|(at, _)| at.elapsed() < KEPT_FOR) {
            return Ok(token.clone());
        }
        let failure = |cause: &str| {
            Fault::new(
                FaultKind::Unauthorized,
                format!("key_command `{}` {cause}; run it yourself to see why", argv[0]),
            )
        };
        let mut command = Command::new(&argv[0]);
        let running = command.args(&argv[1..]).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = timeout(DEADLINE, running).await.map_err(|_| failure("took too long"))?;
        let output = output.map_err(|error| failure(&format!("cannot be run: {error}")))?;
        let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        if !output.status.success() || token.is_empty() || token.contains(char::is_whitespace) {
            return Err(failure("printed no token"));
        }
        kept.insert(argv.into(), (Instant::now(), token.clone()));
        Ok(token)
    }
}
