//! Reads settings as any format has stored them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DEFAULT_RETRIES, DEFAULT_WINDOW, Settings};
use crate::types::Environment;

/// Formats 1 and 2 always stored a window and a number of retries, with a flag for one that was
/// chosen although it is the default. They could also store `PATH` apart from the environment.
#[derive(Deserialize)]
struct Stored {
    #[serde(flatten, with = "Settings")]
    settings: Settings,
    context_window: Option<u64>,
    #[serde(default)]
    fixed_context_window: bool,
    max_retries: Option<u32>,
    #[serde(default)]
    fixed_max_retries: bool,
    path: Option<String>,
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let mut settings = stored.settings;
        if let Some(window) = stored.context_window
            && (stored.fixed_context_window || window != DEFAULT_WINDOW)
        {
            settings.context_window = Some(window);
        }
        if let Some(retries) = stored.max_retries
            && (stored.fixed_max_retries || retries != DEFAULT_RETRIES)
        {
            settings.max_retries = Some(retries);
        }
        if let Some(path) = stored.path {
            let partial = Environment { is_partial: true, ..Environment::default() };
            settings.environment = Some(settings.environment.unwrap_or(partial).with("PATH", path));
        }
        Ok(settings)
    }
}

impl Serialize for Settings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Settings {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn a_stored_default_leaves_the_window_to_the_model() {
        assert_eq!(read(r#"{"context_window": 128000}"#).context_window, None);
    }

    #[test]
    fn a_stored_choice_holds() {
        let settings =
            read(r#"{"context_window": 128000, "fixed_context_window": true, "max_retries": 2}"#);
        assert_eq!(settings.context_window, Some(128_000));
        assert_eq!(settings.max_retries, Some(2));
    }

    #[test]
    fn a_stored_path_is_laid_over_the_runtimes_environment() {
        let environment = read(r#"{"path": "/opt/bin"}"#).environment.unwrap();
        assert_eq!(environment.variables()["PATH"], "/opt/bin");
        assert!(environment.is_partial());
    }

    #[test]
    fn settings_come_back_as_they_were_stored() {
        let mut settings = Settings::new("/work");
        settings.context_window = Some(DEFAULT_WINDOW);
        settings.thread_budget.cost = "1.25".parse().ok();
        assert_eq!(read(&serde_json::to_string(&settings).unwrap()), settings);
    }
}
