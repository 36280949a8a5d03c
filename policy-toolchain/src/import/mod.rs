//! Turns a policy from elsewhere into the float graph.

mod check;
mod network;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use simulator::internal::{Adapter, EnvFactory, Setup, Task};
use simulator::{Field, Spec};

use crate::adapt::fold_adapter;
use crate::flags::HistoryFlags;
use crate::graph::Normalizer;
use crate::onnx::{self, OnnxModel};
use crate::recording::Recording;
use crate::{FloatPolicy, Head, QuantizeOptions, sb3};
pub(crate) use network::{Ending, Network};

/// Far beyond any microcontroller, and small enough to refuse a bad file quickly.
pub(crate) const LARGEST_FILE: u64 = 32 << 20;
pub(crate) const WIDEST_LAYER: usize = 8192;
/// In values.
pub(crate) const LARGEST_PICTURE: usize = 1 << 20;

/// What a file holds.
#[derive(Default)]
pub(crate) struct Source {
    pub network: Network,
    /// The graph itself, to check the reading against.
    pub reference: Option<OnnxModel>,
    /// If the file describes them.
    pub observations: Option<Vec<Field>>,
    /// Whether it is one of our own, which hold the scaling of their environment's wrappers already.
    pub is_folded: bool,
    /// What shows that the network learned behind a normaliser that it does not have.
    pub normalizer_sign: Option<String>,
    /// Whether frames were normalised before they were stacked.
    pub normalizes_frames: bool,
    pub notes: Vec<String>,
}

/// A network that has yet to be given its fields.
pub struct Import(Source);

impl Import {
    /// Reads an ONNX file or a Stable-Baselines3 agent, and any statistics that `VecNormalize` saved for it.
    pub fn read(path: &Path, output: Option<&str>, normalizer: Option<&Path>) -> Result<Self> {
        let mut start = Vec::new();
        File::open(path)?.take(2).read_to_end(&mut start)?;
        let mut source = if start == b"PK" {
            ensure!(output.is_none(), "--output is for ONNX files");
            sb3::read(path)?
        } else {
            onnx::read(path, output)?
        };
        let Source { network, reference, normalizer_sign, normalizes_frames, notes, .. } = &mut source;
        reference.take().map(|reference| check::check(network, &reference)).transpose()?;
        if let Some(path) = normalizer {
            ensure!(
                network.normalizer.is_none(),
                "the network has a normaliser of its own: leave --normalize out"
            );
            network.normalizer =
                sb3::read_normalizer(path).with_context(|| format!("cannot use {}", path.display()))?;
            let (columns, inputs) =
                (network.normalizer.as_ref().map(|normalizer| normalizer.mean.len()), network.inputs());
            if let Some(columns) = columns.filter(|&columns| columns != inputs) {
                // VecFrameStack may have stacked what VecNormalize gave.
                ensure!(
                    columns > 0 && inputs.is_multiple_of(columns),
                    "{} has statistics of {columns} values, and the network takes {inputs}",
                    path.display()
                );
                network.normalizer =
                    network.normalizer.take().map(|Normalizer { mean, deviation, bounds }| {
                        let frames = inputs / columns;
                        Normalizer {
                            mean: mean.repeat(frames),
                            deviation: deviation.repeat(frames),
                            bounds: bounds.repeat(frames),
                        }
                    });
                *normalizes_frames = true;
            }
        } else if let Some(sign) = normalizer_sign {
            notes.push(format!(
                "warning: the agent's normaliser seems to be missing, as {sign}. If it learned behind VecNormalize, it will act wrongly without --normalize FILE.pkl"
            ));
        }
        Ok(Self(source))
    }

    /// What the user should know of how the file was read.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    pub(crate) fn inputs(&self) -> usize {
        self.0.network.inputs()
    }

    /// Whether nothing centres the observations before the first layer.
    pub fn lacks_normalizer(&self) -> bool {
        self.0.network.normalizer.iter().flat_map(|normalizer| &normalizer.mean).all(|&mean| mean == 0.0)
    }

    /// The policy for an environment, with its wrappers folded in.
    pub fn for_task(&self, task: &Task, history: &HistoryFlags, head: Option<Head>) -> Result<FloatPolicy> {
        let mut adapter = history.extend(task.adapter())?;
        // Only a dictionary's fields have names in the file.
        let pairs = self.0.observations.iter().flatten().zip(&task.spec().observations);
        let is_elsewhere =
            |(own, _): &(&Field, &Field)| task.spec().observations.iter().any(|field| field.name == own.name);
        if let Some((own, field)) = pairs.filter(is_elsewhere).find(|(own, field)| own.name != field.name) {
            bail!(
                "the agent takes `{}` where the environment has `{}`: their keys are in another order",
                own.name,
                field.name
            );
        }
        match (self.0.network.picture, task.spec().image) {
            (None, _) => adapter = adapter.flattened(),
            (Some(picture), Some(image))
                if picture.gain == 1.0
                    && image.brightest > 1
                    && adapter.inputs.is_empty()
                    && task.kitchen().is_none() =>
            {
                eprintln!(
                    "warning: the graph does not rescale its pixels, so it gets them from 0 to {}. If it learned on 0 to 1, export it with the division",
                    image.brightest
                )
            }
            _ => {}
        }
        if self.0.is_folded {
            adapter = Adapter { inputs: Vec::new(), actions: Vec::new(), wants_normalizer: false, ..adapter };
        }
        ensure!(
            !adapter.wants_normalizer || !self.lacks_normalizer(),
            "the environment's NormalizeObservation starts with no statistics, so the network would not see what it learned on. \
             Load them into it and set its update_running_mean to False, or pass --normalize"
        );
        if !self.lacks_normalizer() && adapter.inputs.iter().any(|line| line.offset != 0.0) {
            eprintln!(
                "warning: the environment's wrappers rescale observations, and the network's normaliser then does so again"
            );
        }
        if head.is_none() && self.0.network.is_stretched_for(&adapter.spec().actions) {
            eprintln!(
                "note: the final tanh is stretched to the actions' bounds; --head clip leaves it from -1 to 1"
            );
        }
        self.adapted(adapter, task.setup(), head)
    }

    /// The policy whose observations are those of a recording.
    pub fn for_recording(
        &self,
        recording: &Recording,
        history: &HistoryFlags,
        head: Option<Head>,
        fraction_bits: u8,
    ) -> Result<FloatPolicy> {
        let (network, is_softmax) = (&self.0.network, matches!(self.0.network.ending, Ending::Softmax(_)));
        ensure!(
            !is_softmax || head.is_some(),
            "the output is a softmax, whose probabilities a policy does not return: pass --head argmax for the likeliest choice"
        );
        let spec = |observations| -> Result<_> {
            Ok(Spec::new("", Duration::ZERO, observations, network.actions(head)?))
        };
        let encoding = history.extend(Adapter::new(spec(Vec::new())?))?.encoding;
        let remembered = encoding.actions * encoding.widths()[1];
        let mut fields = self
            .0
            .observations
            .clone()
            .unwrap_or_else(|| network.fields(network.inputs().saturating_sub(remembered)));
        fields.truncate(fields.len() / encoding.observations);
        if network.picture.is_none() {
            recording.name(&mut fields)?;
        }
        for field in fields.iter_mut().filter(|field| field.domain.choices().is_none()) {
            field.fraction_bits = fraction_bits;
        }
        self.adapted(history.extend(Adapter::new(spec(fields)?))?, &Setup::default(), head)
    }

    fn adapted(&self, mut adapter: Adapter, setup: &Setup, head: Option<Head>) -> Result<FloatPolicy> {
        let (network, spec) = (&self.0.network, adapter.spec());
        let (inputs, given) = (network.inputs(), spec.observations.len());
        let stacked = if given > 0 && inputs.is_multiple_of(given) {
            ". If it stacks frames, pass --observation-history"
        } else {
            ""
        };
        ensure!(
            inputs == given,
            "the network takes {inputs} inputs, and {} observes {given}{stacked}",
            if spec.id.is_empty() { "the recording" } else { &spec.id }
        );
        // The zeros that pad a stack of normalised frames stand for the mean.
        if let (true, Some(normalizer), Some(padding)) =
            (self.0.normalizes_frames, &network.normalizer, &mut adapter.encoding.padding)
        {
            padding.iter_mut().zip(&normalizer.mean).for_each(|(value, &mean)| *value = mean as f32);
        }
        Ok(fold_adapter(network.policy(spec, head)?, &adapter, setup))
    }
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
