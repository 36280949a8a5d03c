//! The error that environments return.

/// Why an environment could not be made, reset or stepped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No native environment has this id.
    #[error("unknown environment `{id}`; {hint}")]
    #[non_exhaustive]
    Unknown {
        /// This id was asked for.
        id: String,
        /// The hint gives the nearest ids.
        hint: String,
    },
    /// The action is not in the environment's action space.
    #[error("the action {0:?} is outside the environment's action space")]
    InvalidAction(Vec<f32>),
    /// The environment returned a NaN or an infinity.
    #[error("the environment returned a NaN or infinite {0}")]
    NotFinite(&'static str),
    /// A policy was made for other spaces than the environment's.
    #[error("{0}")]
    Mismatch(String),
    /// An option cannot be used, or does not apply to this environment.
    #[error("{0}")]
    InvalidOption(String),
    /// The environment failed for a reason of its own.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn option(message: impl Into<String>) -> Self {
        Self::InvalidOption(message.into())
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self::Other(message.into().into())
    }
}
