//! A copy of the replay buffer on a GPU, from which minibatches are gathered there.
//!
//! The host keeps its own, for checkpoints and to choose each minibatch's steps. Each step is uploaded once.

use anyhow::Result;
use rand::Rng;
use simulator::Spec;
use simulator::internal::Frame;
use tch::{Kind, Tensor};

use super::replay::{Lookahead, Replay, Transitions};
use crate::nn::torch::transfer::{upload, upload_indices};
use crate::nn::torch::{Computed, Inputs, Slot, TorchNetwork};
use crate::nn::{Normalizer, Rows};

/// At most this many rows are uploaded at a time, which bounds the pinned memory that they take.
const MAX_UPLOAD: usize = 1 << 16;

/// [`Transitions`] on the device.
pub(crate) struct DeviceTransitions {
    pub before: Inputs,
    pub actions: Tensor,
    pub after: Inputs,
    pub rewards: Tensor,
    pub discounts: Tensor,
}

impl DeviceTransitions {
    /// Uploads a minibatch from a buffer that is on the host.
    pub(crate) fn upload(batch: &Transitions, network: &TorchNetwork) -> Computed<Self> {
        let count = batch.rewards.len();
        let device = network.device();
        Ok(Self {
            before: network.upload(Rows { masks: &batch.masks, ..batch.before() }, count)?,
            actions: upload(&batch.actions, &[count, batch.actions.len() / count], device)?,
            after: network.upload(Rows { masks: &batch.next_masks, ..batch.after() }, count)?,
            rewards: upload(&batch.rewards, &[count], device)?,
            discounts: upload(&batch.discounts, &[count], device)?,
        })
    }

    pub(super) fn normalize(&mut self, normalizer: &Normalizer) -> Computed<()> {
        for inputs in [&mut self.before, &mut self.after] {
            inputs.values = normalizer.applied(&inputs.values)?;
        }
        Ok(())
    }
}

pub(super) struct DeviceReplay {
    /// These are the host's rows, place for place.
    rows: Tensor,
    masks: Option<[Tensor; 2]>,
    /// For each place, the frames of its observation and then those of the next, in the actor's pool.
    stacks: Vec<Box<[Slot]>>,
    /// The steps before this number have been uploaded.
    uploaded: u64,
}

impl DeviceReplay {
    /// Takes the device's memory for this many places. It fails unless `spare_bytes` are then left.
    pub(super) fn new(
        replay: &Replay,
        places: usize,
        spec: &Spec,
        frame_length: usize,
        spare_bytes: usize,
        actor: &TorchNetwork,
    ) -> Computed<Self> {
        let empty =
            |width: usize, kind| Tensor::f_empty([places as i64, width as i64], (kind, actor.device()));
        let _spare = Tensor::f_empty([spare_bytes as i64], (Kind::Uint8, actor.device()))?;
        let masks = match spec.mask_length() {
            0 => None,
            choices => Some([empty(choices, Kind::Bool)?, empty(choices, Kind::Bool)?]),
        };
        let rows = empty(replay.width(), Kind::Float)?;
        if frame_length > 0 {
            // Each step brings one new frame, and the start of an episode brings more.
            actor.reserve_frames(places + places / 8, frame_length)?;
        }
        Ok(Self { rows, masks, stacks: Vec::new(), uploaded: 0 })
    }

    /// Keeps the frames of the last `count` steps that the host's buffer has taken. Acting has uploaded most of them.
    pub(super) fn add_frames(
        &mut self,
        replay: &Replay,
        frames: &[Frame],
        count: usize,
        actor: &TorchNetwork,
    ) -> Computed<()> {
        let slots = actor.keep_frames(frames)?;
        for (number, stacks) in
            (replay.added - count as u64..).zip(slots.chunks((slots.len() / count).max(1)))
        {
            match self.stacks.get_mut(replay.place(number)) {
                Some(old) => *old = stacks.into(),
                None => self.stacks.push(stacks.into()),
            }
        }
        Ok(())
    }

    /// Starts again from the host's buffer, after that has been restored.
    pub(super) fn restore(&mut self, replay: &Replay, actor: &TorchNetwork) -> Result<()> {
        self.uploaded = 0;
        self.stacks = replay.frame_store.map(|frame| Ok(actor.keep_frames(&[frame])?.remove(0)))?;
        Ok(actor.flush_frames()?)
    }

    /// Uploads the steps that the host's buffer has taken since the last call.
    fn catch_up(&mut self, replay: &Replay) -> Computed<()> {
        fn copy<T: tch::kind::Element>(
            all: &[T],
            places: &std::ops::Range<usize>,
            to: &Tensor,
        ) -> Computed<()> {
            let width = to.size()[1] as usize;
            let new =
                upload(&all[places.start * width..places.end * width], &[places.len(), width], to.device())?;
            to.f_narrow(0, places.start as i64, places.len() as i64)?.f_copy_(&new)
        }
        self.uploaded = self.uploaded.max(replay.added - replay.len() as u64);
        while self.uploaded < replay.added {
            let first = replay.place(self.uploaded);
            let count =
                ((replay.added - self.uploaded) as usize).min(replay.capacity - first).min(MAX_UPLOAD);
            let places = first..first + count;
            copy(&replay.rows, &places, &self.rows)?;
            for (all, to) in replay.masks.iter().zip(self.masks.iter().flatten()) {
                copy(all, &places, to)?;
            }
            self.uploaded += count as u64;
        }
        Ok(())
    }

    /// Draws the transitions that [`Replay::draw`] would.
    pub(super) fn draw(
        &mut self,
        replay: &Replay,
        count: usize,
        lookahead: Lookahead,
        rng: &mut impl Rng,
        actor: &TorchNetwork,
    ) -> Result<DeviceTransitions> {
        self.catch_up(replay)?;
        let mut steps = Vec::new();
        replay.draw_steps(count, rng, &mut steps)?;
        let outcomes: Vec<_> =
            steps.iter().map(|&(number, place)| replay.look_ahead(number, place, lookahead)).collect();
        let device = actor.device();
        let gather = |side: usize, places: Vec<usize>| -> Computed<_> {
            let indices = upload_indices(places.iter().copied(), device)?;
            let widths = [replay.inputs, replay.actions, replay.inputs, 2].map(|width| width as i64);
            let mut columns = self.rows.f_index_select(0, &indices)?.f_split_with_sizes(widths, 1)?;
            let slots = places
                .iter()
                .flat_map(|&place| self.stacks[place].chunks(self.stacks[place].len() / 2).nth(side));
            let inputs = Inputs {
                frames: (!self.stacks.is_empty())
                    .then(|| actor.stacks(slots.flatten(), count))
                    .transpose()?,
                masks: self
                    .masks
                    .as_ref()
                    .map(|masks| masks[side].f_index_select(0, &indices))
                    .transpose()?,
                ..columns[2 * side].shallow_clone().into()
            };
            Ok((inputs, columns.swap_remove(1)))
        };
        let (before, actions) = gather(0, steps.iter().map(|&(_, place)| place).collect())?;
        let (after, _) = gather(1, outcomes.iter().map(|outcome| outcome.last).collect())?;
        let rewards: Vec<f32> = outcomes.iter().map(|outcome| outcome.reward).collect();
        let discounts: Vec<f32> = outcomes.iter().map(|outcome| outcome.discount).collect();
        let [rewards, discounts] = [rewards, discounts].map(|values| upload(&values, &[count], device));
        Ok(DeviceTransitions { before, actions, after, rewards: rewards?, discounts: discounts? })
    }
}
