//! A batch of network inputs on the device.

use std::ops::Range;

use tch::Tensor;

use super::Computed;
use crate::nn::sequences::follows_among;

/// This is [`Rows`](crate::nn::Rows) as tensors, each with a row for each sample.
pub(crate) struct Inputs {
    /// It has no columns if the observations are images.
    pub values: Tensor,
    pub frames: Option<Stacks>,
    /// Whether each choice is allowed.
    pub masks: Option<Tensor>,
    pub hidden_state: Option<Tensor>,
    /// This and `turns` decide the shapes of tensors, and so stay on the host.
    pub follows: Vec<bool>,
    /// Whose turn each row is, if the model takes turns.
    pub turns: Vec<u8>,
}

/// Each sample's stack of frames, as rows of the pool in which the device keeps them.
pub(crate) struct Stacks {
    pub(super) pool: Tensor,
    pub(super) slots: Tensor,
}

impl Stacks {
    /// Returns the bytes of one stack after another.
    pub(super) fn bytes(&self) -> Computed {
        self.pool.f_index_select(0, &self.slots.f_reshape([-1])?)
    }
}

impl From<Tensor> for Inputs {
    fn from(values: Tensor) -> Self {
        Self { values, frames: None, masks: None, hidden_state: None, follows: Vec::new(), turns: Vec::new() }
    }
}

impl Inputs {
    pub(crate) fn len(&self) -> usize {
        self.values.size()[0] as usize
    }

    /// Returns a view of some consecutive rows.
    pub(crate) fn part(&self, rows: Range<usize>) -> Computed<Self> {
        Ok(Self {
            follows: self.follows.get(rows.clone()).unwrap_or_default().into(),
            turns: self.turns.get(rows.clone()).unwrap_or_default().into(),
            ..self.map(|tensor| tensor.f_narrow(0, rows.start as i64, rows.len() as i64))?
        })
    }

    /// Returns a view of all the rows, which another thread can take.
    pub(crate) fn view(&self) -> Computed<Self> {
        self.part(0..self.len())
    }

    /// Gathers the rows with these indices, which `on_device` holds too.
    pub(crate) fn select(&self, indices: &[u32], on_device: &Tensor) -> Computed<Self> {
        Ok(Self {
            follows: follows_among(&self.follows, indices).collect(),
            turns: indices.iter().map_while(|&index| self.turns.get(index as usize).copied()).collect(),
            ..self.map(|tensor| tensor.f_index_select(0, on_device))?
        })
    }

    fn map(&self, rows_of: impl Fn(&Tensor) -> Computed) -> Computed<Self> {
        let stacks = |Stacks { pool, slots }: &Stacks| {
            rows_of(slots).map(|slots| Stacks { pool: pool.shallow_clone(), slots })
        };
        Ok(Self {
            frames: self.frames.as_ref().map(stacks).transpose()?,
            masks: self.masks.as_ref().map(&rows_of).transpose()?,
            hidden_state: self.hidden_state.as_ref().map(&rows_of).transpose()?,
            ..rows_of(&self.values)?.into()
        })
    }
}
