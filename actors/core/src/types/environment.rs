use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::Digest;

/// The variables that a thread's commands get. Collect one from pairs, such as `std::env::vars()`.
///
/// It is stored with the thread. Those that look secret are first taken out, and kept in memory alone.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) withheld: Withheld,
    /// Formats 1 and 2 could store a thread's `PATH` alone. The rest is then the runtime's own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_partial: bool,
}

/// The secrets that were taken out of an environment.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Withheld {
    /// Their names.
    pub names: Vec<String>,
    /// Finds their values in the memory of the process that took them out.
    pub handle: Option<Digest>,
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Environment {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(pairs: I) -> Self {
        let variables = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self { variables: variables.collect(), ..Self::default() }
    }
}

/// Values stay out of traces.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Environment({} variables)", self.variables.len())
    }
}

impl Environment {
    /// Its variables. Once it is stored, they hold no secret.
    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// The secrets that were taken out of it.
    pub fn withheld(&self) -> &Withheld {
        &self.withheld
    }

    /// Whether the variables that it does not name come from the runtime's own environment.
    pub fn is_partial(&self) -> bool {
        self.is_partial
    }

    /// The same, with only these variables left, and a note of those that were taken out.
    pub fn reduced_to(&self, variables: BTreeMap<String, String>, withheld: Withheld) -> Self {
        Self { variables, withheld, is_partial: self.is_partial }
    }

    /// The same, with this variable set.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }
}
