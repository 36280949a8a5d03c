//! The error for a setting whose value cannot be used.

/// Names the key at fault, so that the line of the file that set it can be added to the message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{key}` {problem}")]
pub(crate) struct SettingError {
    pub key: String,
    /// The rest of the sentence that begins with the key.
    pub problem: String,
}

impl SettingError {
    pub(crate) fn new(key: &str, problem: impl Into<String>) -> Self {
        Self { key: key.into(), problem: problem.into() }
    }
}

/// Returns a [`SettingError`] unless the condition holds: `ensure_setting!(gamma <= 1.0, "gamma", "must be at most 1")`.
macro_rules! ensure_setting {
    ($condition:expr, $key:expr, $($problem:tt)+) => {
        anyhow::ensure!($condition, $crate::settings::SettingError::new($key, format!($($problem)+)))
    };
}
pub(crate) use ensure_setting;
