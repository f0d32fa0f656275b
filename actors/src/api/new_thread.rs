use selvedge_core::types::{Remote, Settings};

/// A thread to be made. [`Settings`] convert into one.
#[derive(Debug, Clone)]
pub struct NewThread {
    pub(super) settings: Settings,
    pub(super) ephemeral: bool,
    pub(super) worktree: bool,
    pub(super) from: Option<String>,
    pub(super) remote: Option<Remote>,
    pub(super) idempotency_key: Option<String>,
}

impl From<Settings> for NewThread {
    fn from(settings: Settings) -> Self {
        Self {
            settings,
            ephemeral: false,
            worktree: false,
            from: None,
            remote: None,
            idempotency_key: None,
        }
    }
}

impl NewThread {
    /// Makes it unlisted, and deleted when it is unloaded.
    pub fn ephemeral(self, ephemeral: bool) -> Self {
        Self { ephemeral, ..self }
    }

    /// Gives it a checkout of its own, with the uncommitted changes of the folder that its settings
    /// name. [`Thread::merge`] brings its work back.
    pub fn worktree(self, worktree: bool) -> Self {
        Self { worktree, ..self }
    }

    /// Gives it a checkout of this commit, branch or tag, without the folder's uncommitted changes.
    pub fn worktree_from(self, commit: impl Into<String>) -> Self {
        Self { from: Some(commit.into()), ..self }
    }

    /// Has a worker of the fleet with this label do its work. It gets a worktree, into which the changes come back.
    pub fn on(self, label: impl Into<String>) -> Self {
        self.remote(Remote { label: label.into(), ..Remote::default() })
    }

    /// The same, with the model and the number of attempts there.
    pub fn remote(self, remote: Remote) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Finds the thread that was made under `key`, if one was, and leaves it as it is.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }
}
