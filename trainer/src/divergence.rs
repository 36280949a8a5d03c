//! Stops a run whose numbers are no longer finite.

use anyhow::Result;
use policy_toolchain::{Error, ErrorKind};

/// Fails on a NaN or an infinity. `what` names the values in the message.
pub(crate) fn check_finite(values: &[f32], what: &str) -> Result<()> {
    if values.iter().all(|value| value.is_finite()) {
        return Ok(());
    }
    let message = format!(
        "training diverged: there is a NaN or an infinity in {what}. Lower `learning_rate`, or scale the rewards"
    );
    Err(Error::message(ErrorKind::Diverged, message).into())
}
