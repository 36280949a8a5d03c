//! Turns a policy from elsewhere into the float graph.

mod check;
mod environment;
mod history;
mod network;
mod returns;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use simulator::Spec;
use simulator::internal::{Adapter, EnvFactory, HistoryConfig, Setup};

use crate::adapt::fold_adapter;
use crate::graph::Normalizer;
use crate::recording::Recording;
use crate::statistics::FEWEST_SAMPLES;
use crate::{FloatPolicy, Head, QuantizeOptions, onnx, sb3};
pub(crate) use check::check;
pub use history::HistoryOptions;
pub(crate) use history::{Frame, listed, sources};
pub(crate) use network::{Ending, Network, has_bounds};
pub use returns::ReturnCheck;

/// Far beyond any microcontroller, and small enough to refuse a bad file quickly.
pub(crate) const LARGEST_FILE: u64 = 32 << 20;
pub(crate) const WIDEST_LAYER: usize = 8192;
/// In values.
pub(crate) const LARGEST_PICTURE: usize = 1 << 20;
/// An environment may round a value to just outside its space.
const BOUNDS_MARGIN: f64 = 1e-3;

/// What the user says of a file.
#[derive(Clone, Copy, Default)]
pub struct ImportOptions<'a> {
    /// The output of an ONNX graph that is the action.
    pub output: Option<&'a str>,
    /// The normaliser that the network learned behind.
    pub normalize: Normalize<'a>,
    /// How the last layer becomes an action.
    pub head: Option<Head>,
    /// The history that the network reads.
    pub history: HistoryOptions<'a>,
}

/// What the user says of the normaliser that a network learned behind.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Normalize<'a> {
    /// Nothing is said, so any sign of a normaliser is a refusal.
    #[default]
    Unstated,
    /// The network learned without one.
    None,
    /// This file holds the statistics that `VecNormalize` saved.
    File(&'a Path),
}

/// What a file holds.
pub(crate) struct Source {
    pub network: Network,
    pub origin: Origin,
    pub notes: Vec<String>,
}

/// What each kind of file says besides its network.
pub(crate) enum Origin {
    Onnx {
        /// The shape of each input.
        shapes: Vec<Vec<usize>>,
        /// Whether it is one of our own, which hold the scaling of their environment's wrappers already.
        is_folded: bool,
    },
    Sb3(sb3::Agent),
}

/// A network that has yet to be given its fields.
pub struct Import {
    /// It reads a history as whole frames, whichever order the file had.
    network: Network,
    origin: Origin,
    frame: Frame,
    history: HistoryConfig,
    head: Option<Head>,
    /// Whether frames were normalised before they were stacked.
    normalizes_frames: bool,
    /// Whether the user has said what normaliser there is, or that there is none.
    is_normalizer_stated: bool,
    notes: Vec<String>,
}

impl Import {
    /// Reads an ONNX file or a Stable-Baselines3 agent, and any statistics that `VecNormalize` saved for it.
    pub fn read(path: &Path, options: &ImportOptions) -> Result<Self> {
        let ImportOptions { output, normalize, head, history } = *options;
        let mut start = Vec::new();
        File::open(path)?.take(2).read_to_end(&mut start)?;
        let Source { mut network, origin, mut notes } = if start == b"PK" {
            ensure!(output.is_none(), "--output is for ONNX files");
            sb3::read(path)?
        } else {
            onnx::read(path, options)?
        };
        let frames = history.observations;
        let action_width: usize = network.actions(head)?.iter().map(|field| field.domain.width()).sum();
        let observed = history.observed_inputs(&network, history.actions * action_width)?;
        let frame_statistics = match normalize {
            Normalize::File(path) => take_statistics(&mut network, &origin, path, frames)?,
            Normalize::Unstated | Normalize::None => None,
        };
        let normalizes_frames = frame_statistics.is_some();
        let frame = match &origin {
            Origin::Onnx { shapes, .. } => {
                // Only VecFrameStack can follow VecNormalize, and it pads with zeros.
                let pads_with_zeros = history.pads_with_zeros.or(normalizes_frames.then_some(true));
                HistoryOptions { pads_with_zeros, ..history }.frame_of_graph(&network, shapes, observed)?
            }
            Origin::Sb3(agent) => agent.frame(observed, &history, normalizes_frames)?,
        };
        if frames > 1 {
            notes.push(frame.note(frames));
        }
        if frames > 1 && network.picture.is_none() {
            network.reorder_inputs(&sources(&frame.terms, frames));
        }
        if let Some(Normalizer { mean, deviation, bounds }) = frame_statistics {
            let (mean, deviation, bounds) =
                (mean.repeat(frames), deviation.repeat(frames), bounds.repeat(frames));
            network.normalizer = Some(Normalizer { mean, deviation, bounds });
        }
        let history = HistoryConfig {
            observations: frames,
            actions: history.actions,
            pads_with_zeros: frame.pads_with_zeros,
        };
        let is_normalizer_stated = normalize != Normalize::Unstated;
        let import =
            Self { network, origin, frame, history, head, normalizes_frames, is_normalizer_stated, notes };
        import.check_needs_no_normalizer("its space", |field| {
            let (low, high) = import.frame.fields[field].domain.bounds();
            ([low.into(), high.into()], BOUNDS_MARGIN)
        })?;
        Ok(import)
    }

    /// What the user should know of how the file was read.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Returns the number of the network's inputs.
    pub fn inputs(&self) -> usize {
        self.network.inputs()
    }

    /// Whether the environment must get each choice as its index, with no `start` added.
    pub fn ignores_action_start(&self) -> bool {
        matches!(&self.origin, Origin::Sb3(agent) if agent.ignores_action_start())
    }

    /// Whether nothing centres the observations before the first layer.
    pub fn lacks_normalizer(&self) -> bool {
        self.network.normalizer.iter().flat_map(|normalizer| &normalizer.mean).all(|&mean| mean == 0.0)
    }

    /// Whether it is a trained agent of which nothing shows if it had a normaliser: no sign, no returns, and no flag.
    pub fn may_lack_normalizer(&self) -> bool {
        let Origin::Sb3(sb3::Agent { training, .. }) = &self.origin else { return false };
        let is_unchecked = training.may_hide_normalizer && training.returns.len() < FEWEST_SAMPLES;
        is_unchecked && training.has_learned && !self.is_normalizer_stated
    }

    /// The policy whose observations are those of a recording. A `period` of zero is unknown.
    pub fn for_recording(
        &self,
        recording: &Recording,
        fraction_bits: [Option<u8>; 2],
        period: Duration,
    ) -> Result<FloatPolicy> {
        let network = &self.network;
        ensure!(
            !matches!(network.ending, Ending::Softmax(_)) || self.head.is_some(),
            "the output is a softmax, whose probabilities a policy does not return: pass --head argmax for the likeliest choice"
        );
        let mut fields = self.frame.fields.clone();
        if network.picture.is_none() {
            recording.name(&mut fields)?;
        }
        let mut spec = Spec::new("", period, fields, network.actions(self.head)?);
        for (fields, bits) in [&mut spec.observations, &mut spec.actions].into_iter().zip(fraction_bits) {
            let continuous = fields.iter_mut().filter(|field| field.domain.choices().is_none());
            for (field, bits) in continuous.zip(bits.into_iter().cycle()) {
                *field = field.clone().with_fraction_bits(bits);
            }
        }
        self.adapted(network, Adapter::new(spec).with_history(self.history)?, &Setup::default())
    }

    /// Fails if an agent last saw values that are unlike these rows, which are [`Self::for_recording`]'s observations.
    pub fn check_recording(&self, rows: &[Vec<f32>]) -> Result<()> {
        self.check_needs_no_normalizer("the recorded ones", |field| {
            let values = || rows.iter().map(|row| f64::from(row[field]));
            let (low, high) =
                (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max));
            // A column that never moved says nothing of how far it can.
            ([low, high], if high > low { high - low } else { f64::INFINITY })
        })?;
        if matches!(&self.origin, Origin::Sb3(agent) if agent.training.may_hide_normalizer)
            && !self.is_normalizer_stated
        {
            eprintln!(
                "note: the agent is taken to have no normaliser, though an off-policy agent's file may not show one. \
                 --env checks that by its return"
            );
        }
        Ok(())
    }

    /// Fails on a sign of a normaliser of which the user has said nothing. For a field's index, `range` gives the range
    /// of its raw values, and how far outside that a value must be to count. `ranges` names them for the user.
    fn check_needs_no_normalizer(
        &self,
        ranges: &str,
        range: impl Fn(usize) -> ([f64; 2], f64),
    ) -> Result<()> {
        let (Origin::Sb3(sb3::Agent { training, .. }), false) = (&self.origin, self.is_normalizer_stated)
        else {
            return Ok(());
        };
        let is_rescaled = self.frame.places.iter().enumerate().any(|(field, &place)| {
            let (range, margin) = range(field);
            training.saw_rescaled(place, range, margin)
        });
        let sign = match training.normalizer_sign() {
            Some(sign) => sign.to_owned(),
            None if is_rescaled => format!("its last observation lies outside {ranges}"),
            None => return Ok(()),
        };
        bail!(
            "the agent's normaliser seems to be missing, as {sign}: pass --normalize with the file that VecNormalize.save \
             wrote, or --normalize none if its observations were not normalised"
        )
    }

    fn adapted(&self, network: &Network, mut adapter: Adapter, setup: &Setup) -> Result<FloatPolicy> {
        environment::check_inputs(network, &adapter)?;
        // The zeros that pad a stack of normalised frames stand for the mean.
        if let (true, Some(normalizer), Some(padding)) =
            (self.normalizes_frames, &network.normalizer, &mut adapter.encoding.padding)
        {
            for (index, (value, &mean)) in padding.iter_mut().zip(&normalizer.mean).enumerate() {
                *value = adapter.inputs.get(index).map_or(mean as f32, |line| line.undo(mean as f32));
            }
        }
        Ok(fold_adapter(network.policy(adapter.spec(), self.head)?, &adapter, setup))
    }
}

/// Gives the network the statistics in `path`, unless they are those of one frame of its history, which are returned.
fn take_statistics(
    network: &mut Network,
    origin: &Origin,
    path: &Path,
    frames: usize,
) -> Result<Option<Normalizer>> {
    ensure!(network.normalizer.is_none(), "the network has a normaliser of its own: leave --normalize out");
    let agent = if let Origin::Sb3(agent) = origin { Some(agent) } else { None };
    let statistics =
        sb3::read_normalizer(path, agent).with_context(|| format!("cannot use {}", path.display()))?;
    let Some(statistics) = statistics else { return Ok(None) };
    let (columns, inputs) = (statistics.mean.len(), network.inputs());
    if columns == inputs {
        network.normalizer = Some(statistics);
        return Ok(None);
    }
    // VecFrameStack may have stacked what VecNormalize gave.
    let advice = match inputs.is_multiple_of(columns) {
        true => format!(". If it stacks frames, pass --observation-history {}", inputs / columns),
        false => String::new(),
    };
    ensure!(
        columns * frames == inputs,
        "{} has statistics of {columns} values, and the network takes {inputs}{advice}",
        path.display()
    );
    Ok(Some(statistics))
}

/// What an imported policy is calibrated on. It needs an environment, observations, or both.
pub struct States<'a> {
    /// Also where its return is checked.
    pub env: Option<&'a EnvFactory<'a>>,
    /// Recorded ones.
    pub observations: Option<&'a [Vec<f32>]>,
    /// For each observation, if the user knows it.
    pub ranges: &'a [Option<[f32; 2]>],
}

impl<'a> From<States<'a>> for QuantizeOptions<'a> {
    fn from(States { env, observations, ranges }: States<'a>) -> Self {
        Self { env, observations, input_ranges: ranges, ..Self::new() }
    }
}
