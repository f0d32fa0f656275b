//! `[fleet]`.

use std::{ops::RangeInclusive, time::Duration};

const LEASE_SECONDS: RangeInclusive<u64> = 2..=86_400;

#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fleet {
    lease_seconds: u64,
    keep_workspace_seconds: u64,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { lease_seconds: 60, keep_workspace_seconds: 3600 }
    }
}

impl Fleet {
    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }

    pub fn keep_workspace(&self) -> Duration {
        Duration::from_secs(self.keep_workspace_seconds)
    }

    pub(super) fn fault(&self) -> Option<(String, String)> {
        let remedy = || {
            (
                "lease_seconds".into(),
                format!(
                    "a lease lasts {} to {} seconds",
                    LEASE_SECONDS.start(),
                    LEASE_SECONDS.end()
                ),
            )
        };
        (!LEASE_SECONDS.contains(&self.lease_seconds)).then(remedy)
    }
}
