use std::fmt::Display;

/// The result of a sandbox operation.
pub type Result<T> = std::result::Result<T, Error>;

/// The step that failed, and why.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) trait Step<T> {
    fn step(self, name: impl Display) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, name: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("could not {name}: {cause}")))
    }
}
