//! Has a device choose the actions. What one message cannot hold goes in parts.

use anyhow::{Context, Result, bail};
use policy_runtime::internal::{LINK_BYTES, LINK_VALUES, Reply, Request};

use super::{Device, unexpected_reply};
use crate::agent::Agent;

const NEEDS_EXTENDED_LINK: &str =
    "the firmware must answer the link's requests for pictures, masks and drawn actions";

impl Agent for Device {
    fn reset(&mut self, seed: u64) -> Result<()> {
        self.command(&Request::Reset)?;
        if self.samples { self.command(&Request::Sample(seed)).context(NEEDS_EXTENDED_LINK) } else { Ok(()) }
    }

    fn act(&mut self, observation: &[f32], mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        let mut request = match (observation.try_into(), mask) {
            (Ok(values), None) => Request::Act(values),
            _ => {
                self.send(observation, mask.unwrap_or_default()).context(NEEDS_EXTENDED_LINK)?;
                Request::Decide { is_masked: mask.is_some() }
            }
        };
        for (next, part) in (LINK_VALUES as u32..).step_by(LINK_VALUES).zip(action.chunks_mut(LINK_VALUES)) {
            match self.connection.ask(&request)? {
                Reply::Action(values) if values.len() == part.len() => part.copy_from_slice(&values),
                _ => bail!(unexpected_reply()),
            }
            request = Request::Fetch(next);
        }
        Ok(())
    }
}

impl Device {
    fn send(&mut self, observation: &[f32], mask: &[bool]) -> Result<()> {
        let are_bytes = observation.iter().all(|&value| f32::from(value as u8) == value);
        let length = if are_bytes { LINK_BYTES } else { LINK_VALUES };
        for (start, part) in (0..).step_by(length).zip(observation.chunks(length)) {
            self.command(&match are_bytes {
                true => Request::ObserveBytes(start, part.iter().map(|&value| value as u8).collect()),
                false => Request::Observe(start, part.iter().copied().collect()),
            })?;
        }
        let byte =
            |choices: &[bool]| choices.iter().rfold(0, |byte, &is_allowed| byte << 1 | u8::from(is_allowed));
        let mut parts = (0..).step_by(8 * LINK_BYTES).zip(mask.chunks(8 * LINK_BYTES));
        parts.try_for_each(|(start, part)| {
            self.command(&Request::Allow(start, part.chunks(8).map(byte).collect()))
        })
    }
}
