//! Reads a file from another framework, and fits its network to recorded observations.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use simulator::Spec;
use simulator::internal::{Adapter, HistoryConfig, Setup};

use super::environment;
use super::options::{Normalize, ReadOptions};
use crate::adapt::fold_adapter;
use crate::environment::NetworkNeeds;
use crate::file::read_limited;
use crate::foreign::{Ending, Format, Frame, HistoryOptions, MAX_FILE_BYTES, Network, sources};
use crate::graph::{FloatPolicy, Head, Normalizer};
use crate::observer::Observer;
use crate::recording::Recording;
use crate::statistics::MIN_SAMPLES;
use crate::tensor::ImageInput;
use crate::{onnx, sb3, tflite, torchscript};

/// An environment may round a value to just outside its space.
const BOUNDS_MARGIN: f64 = 1e-3;

/// What each kind of file says besides its network. [`onnx::Graph`] describes the fields for ONNX.
pub(super) enum Origin {
    /// TorchScript and TFLite are read as ONNX too.
    Onnx {
        inputs: Vec<onnx::Input>,
        is_folded: bool,
    },
    Sb3(sb3::Agent),
}

/// A network that has been read from a file, and has yet to be given the fields of an environment or a recording.
pub struct Import<'a> {
    /// The network reads a history as whole frames, whichever order the file had.
    pub(super) network: Network,
    pub(super) origin: Origin,
    pub(super) frame: Frame,
    pub(super) history: HistoryConfig,
    pub(super) head: Option<Head>,
    pub(super) normalize: Normalize<'a>,
    /// Whether frames were normalised before they were stacked.
    normalizes_frames: bool,
    pub(super) observer: &'a dyn Observer,
}

impl<'a> Import<'a> {
    /// Reads a network, and any statistics that `VecNormalize` saved for it. An observation may have `width` values.
    pub fn read(
        path: &Path,
        options: &ReadOptions<'a>,
        width: Option<usize>,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let ReadOptions { normalize, head, history, .. } = *options;
        history.validate()?;
        let (mut network, origin, mut notes) =
            read_file(path, options, width.map(|width| width * history.observations))?;
        let frames = history.observations;
        let action_width: usize = network.actions(head)?.iter().map(|field| field.domain.width()).sum();
        let observed = history.observed_inputs(&network, history.actions * action_width)?;
        let frame_statistics = match normalize {
            Normalize::File(path) => take_statistics(&mut network, &origin, path, frames)?,
            Normalize::Unstated | Normalize::None => None,
        };
        let normalizes_frames = frame_statistics.is_some();
        let frame = match &origin {
            Origin::Onnx { inputs, .. } => {
                let shapes: &Vec<_> = &inputs.iter().map(|input| input.shape.clone()).collect();
                // Only VecFrameStack can follow VecNormalize, and it pads with zeros.
                let pads_with_zeros = history.pads_with_zeros.or(normalizes_frames.then_some(true));
                HistoryOptions { pads_with_zeros, ..history }.frame_of_graph(&network, shapes, observed)?
            }
            Origin::Sb3(agent) => agent.frame(&network, observed, &history, normalizes_frames)?,
        };
        if frames > 1 {
            notes.push(frame.note(frames));
        }
        if frames > 1 && network.image().is_none() {
            network.reorder_inputs(&sources(&frame.terms, frames));
        }
        if let Some(Normalizer { mean, std_dev, bounds }) = frame_statistics {
            let mean = mean.repeat(frames);
            let std_dev = std_dev.repeat(frames);
            let bounds = bounds.repeat(frames);
            network.normalizer = Some(Normalizer { mean, std_dev, bounds });
        }
        let history = HistoryConfig {
            observations: frames,
            actions: history.actions,
            pads_with_zeros: frame.pads_with_zeros,
        };
        let import = Self { network, origin, frame, history, head, normalize, normalizes_frames, observer };
        import.check_needs_no_normalizer("its space", |field| {
            let (low, high) = import.frame.fields[field].domain.bounds();
            ([low.into(), high.into()], BOUNDS_MARGIN)
        })?;
        notes.iter().for_each(|note| observer.note(note));
        Ok(import)
    }

    /// Returns what the network asks of its environment.
    pub fn needs(&self) -> NetworkNeeds {
        NetworkNeeds {
            inputs: self.network.inputs(),
            observed: self.frame.fields.iter().map(|field| field.domain.width()).sum(),
            ignores_action_start: matches!(&self.origin, Origin::Sb3(agent) if agent.ignores_action_start()),
        }
    }

    /// Returns whether nothing centres the observations before the first layer.
    pub(super) fn lacks_normalizer(&self) -> bool {
        self.network.normalizer.iter().flat_map(|normalizer| &normalizer.mean).all(|&mean| mean == 0.0)
    }

    /// Returns whether the user has said what normaliser there is, or that there is none.
    fn is_normalizer_stated(&self) -> bool {
        self.normalize != Normalize::Unstated
    }

    /// Names a missing normaliser as the likely cause of a policy that is no better than random play.
    ///
    /// That is an error for a trained agent if nothing else shows whether it had one: no sign, no returns and no option.
    pub(super) fn explain_random_play(&self) -> Result<()> {
        if self.is_normalizer_stated() {
            return Ok(());
        }
        if let Origin::Sb3(sb3::Agent { training, .. }) = &self.origin {
            let is_unchecked = training.may_hide_normalizer && training.returns.len() < MIN_SAMPLES;
            ensure!(
                !(is_unchecked && training.has_learned),
                missing_normalizer("it is no better than random play")
            );
        }
        if self.lacks_normalizer() {
            self.observer.warn("if the agent learned on normalised observations, its normaliser is missing: pass --normalize");
        }
        Ok(())
    }

    /// Returns the policy for use without an environment. The header of any recording names its fields.
    /// A `period` of zero is unknown.
    pub fn for_recording(
        &self,
        recording: Option<&Recording>,
        fraction_bits: [Option<u8>; 2],
        period: Duration,
    ) -> Result<FloatPolicy> {
        let network = &self.network;
        ensure!(
            !matches!(network.ending, Ending::Softmax(_)) || self.head.is_some(),
            "the output is a softmax, whose probabilities a policy does not return: pass --head argmax for the likeliest choice"
        );
        let mut fields = self.frame.fields.clone();
        if let Some(recording) = recording.filter(|_| network.image().is_none()) {
            recording.name(&mut fields)?;
        }
        let mut spec = Spec::new("", period, fields, network.actions(self.head)?);
        for (fields, bits) in [&mut spec.observations, &mut spec.actions].into_iter().zip(fraction_bits) {
            let continuous = fields.iter_mut().filter(|field| field.domain.choices().is_none());
            for (field, bits) in continuous.zip(bits.into_iter().cycle()) {
                *field = field.clone().with_fraction_bits(bits);
            }
        }
        let policy =
            self.adapted(network, Adapter::new(spec.clone()).with_history(self.history)?, &Setup::default())?;
        // An image beside other values becomes one array, unless a header or a key has named its pixels.
        let unnamed =
            |columns: &Range<usize>| columns.clone().all(|column| spec.observations[column].is_unnamed());
        let images: Vec<_> =
            policy.graph.images().filter(|_| network.image().is_none()).filter(unnamed).collect();
        if images.is_empty() {
            return Ok(policy);
        }
        for (count, columns) in (1..).zip(images) {
            let array = if count == 1 { "pixel".to_owned() } else { format!("pixel{count}") };
            spec.observations[columns]
                .iter_mut()
                .enumerate()
                .for_each(|(index, field)| field.name = format!("{array}[{index}]"));
        }
        self.adapted(network, Adapter::new(spec), &Setup::default())
    }

    /// Fails if an agent last saw values that are unlike these rows, which are [`Self::for_recording`]'s observations.
    pub(super) fn check_recording(&self, rows: &[Vec<f32>]) -> Result<()> {
        self.check_needs_no_normalizer("the recorded ones", |field| {
            let values = || rows.iter().filter_map(|row| row.get(field)).map(|&value| f64::from(value));
            let low = values().fold(f64::INFINITY, f64::min);
            let high = values().fold(f64::NEG_INFINITY, f64::max);
            // A column that never moved says nothing of how far it can.
            ([low, high], if high > low { high - low } else { f64::INFINITY })
        })?;
        if let Origin::Sb3(agent) = &self.origin
            && self.history.observations == 1
        {
            agent.check_channels_come_first(rows, self.observer)?;
        }
        if matches!(&self.origin, Origin::Sb3(agent) if agent.training.may_hide_normalizer)
            && !self.is_normalizer_stated()
        {
            self.observer.note(
                "the agent is taken to have no normaliser, though an off-policy agent's file may not show one. \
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
        let (Origin::Sb3(sb3::Agent { training, .. }), false) = (&self.origin, self.is_normalizer_stated())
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
        bail!(missing_normalizer(&sign))
    }

    /// Builds the policy for an adapter's features, and folds the adapter into it.
    pub(super) fn adapted(
        &self,
        network: &Network,
        mut adapter: Adapter,
        setup: &Setup,
    ) -> Result<FloatPolicy> {
        environment::check_inputs(network, &adapter)?;
        // The zeros that pad a stack of normalised frames stand for the mean.
        if let (true, Some(normalizer), Some(padding)) =
            (self.normalizes_frames, &network.normalizer, &mut adapter.encoding.padding)
        {
            for (index, (value, &mean)) in padding.iter_mut().zip(&normalizer.mean).enumerate() {
                *value = adapter.inputs.get(index).map_or(mean as f32, |affine| affine.undo(mean as f32));
            }
        }
        let mut policy = fold_adapter(network.policy(adapter.spec(), self.head)?, &adapter, setup);
        // A history or a discrete field is encoded before the network, which then has no observation of its own to read.
        if policy.encoding.is_plain() && policy.image().is_none() {
            let fields = &policy.spec.observations;
            let is_image = |image: &ImageInput, columns: &Range<usize>| {
                image.plane.height.min(image.plane.width) > 1
                    && columns
                        .clone()
                        .all(|column| fields[column].fraction_bits == fields[columns.start].fraction_bits)
            };
            let is_part = |image: &ImageInput, columns: &Range<usize>| {
                columns.len() < fields.len() && is_image(image, columns)
            };
            policy.graph.split_images(&mut policy.normalizer, is_part);
            policy.graph.split_angles(policy.normalizer.as_ref());
        }
        Ok(policy)
    }
}

/// Reads any kind of file. Also returns what the user should know of how it was read.
fn read_file(
    path: &Path,
    options: &ReadOptions,
    width: Option<usize>,
) -> Result<(Network, Origin, Vec<String>)> {
    let ReadOptions { output, head, states, input_shapes, python, .. } = *options;
    let format = Format::of(path)?;
    ensure!(
        input_shapes.is_empty() || format == Format::TorchScript,
        "--input-shape is for TorchScript, as other files have their shapes"
    );
    let (model, mut notes) = match format {
        Format::Onnx => (onnx::Model::decode(&read_limited(path, MAX_FILE_BYTES)?)?, Vec::new()),
        Format::TorchScript => torchscript::convert(path, python, input_shapes, width)?,
        Format::TfLite => tflite::convert(&read_limited(path, MAX_FILE_BYTES)?)?,
        Format::Sb3 => {
            ensure!(output.is_none(), "--output is for ONNX files");
            ensure!(states.is_none(), "--state is for ONNX files");
            let (network, agent) = sb3::read(path)?;
            let masked = "the agent learned with an action mask, so give the runtime that mask at each step";
            let notes = Vec::from_iter(agent.is_masked.then(|| masked.into()));
            return Ok((network, Origin::Sb3(agent), notes));
        }
    };
    // Large weights may be in a file beside the graph.
    let folder = path.parent().and_then(Path::to_str).filter(|_| format == Format::Onnx);
    let onnx::Graph { network, inputs, is_folded, notes: further } =
        onnx::read(model, folder, onnx::Choices { output, head, states })?;
    notes.extend(further);
    Ok((network, Origin::Onnx { inputs, is_folded }, notes))
}

fn missing_normalizer(sign: &str) -> String {
    format!(
        "the agent's normaliser seems to be missing, as {sign}: pass --normalize with the file that VecNormalize.save \
         wrote, or --normalize none if its observations were not normalised"
    )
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
    let columns = statistics.mean.len();
    let inputs = network.inputs();
    if columns == inputs {
        network.normalizer = Some(statistics);
        return Ok(None);
    }
    // VecFrameStack may have stacked what VecNormalize gave.
    let hint = match inputs.is_multiple_of(columns) {
        true => format!(". If it stacks frames, pass --observation-history {}", inputs / columns),
        false => String::new(),
    };
    ensure!(
        columns * frames == inputs,
        "{} has statistics of {columns} values, and the network takes {inputs}{hint}",
        path.display()
    );
    Ok(Some(statistics))
}
