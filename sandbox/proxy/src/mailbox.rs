//! The files through which a proxy and the daemon talk, so that either can be away.

use std::{fs, io, path::PathBuf};

use selvedge_policy::{Host, Traffic};
use serde::{Serialize, de::DeserializeOwned};

const QUESTION: &str = "question";
const ANSWERS: &str = "answers";
const TRAFFIC: &str = "traffic";

/// A folder that the command cannot reach.
pub struct ProxyMailbox(pub PathBuf);

impl ProxyMailbox {
    fn read<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let bytes = fs::read(self.0.join(name)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn write(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let aside = self.0.join(name).with_extension("new");
        fs::write(&aside, serde_json::to_vec(value)?)?;
        fs::rename(aside, self.0.join(name))
    }

    /// The host for which a connection is being held.
    pub fn question(&self) -> Option<Host> {
        self.read(QUESTION)
    }

    /// Hands over every answer so far. Doing so again changes nothing.
    pub fn answer(&self, answers: &[(Host, bool)]) -> io::Result<()> {
        self.write(ANSWERS, &answers)
    }

    /// What has been reached and refused.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.read(TRAFFIC)
    }

    pub(crate) fn ask(&self, host: Option<&Host>) -> io::Result<()> {
        self.write(QUESTION, &host)
    }

    pub(crate) fn answer_for(&self, host: &Host) -> Option<bool> {
        let answers: Vec<(Host, bool)> = self.read(ANSWERS);
        answers.into_iter().find(|(asked, _)| asked == host).map(|(_, is_allowed)| is_allowed)
    }

    pub(crate) fn report(&self, traffic: &[&Traffic]) {
        drop(self.write(TRAFFIC, &traffic));
    }
}
