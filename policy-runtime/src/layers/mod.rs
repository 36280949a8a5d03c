//! The kinds of layer. Each has a file that says how to check it and how to run it.

pub(crate) mod argmax;
pub(crate) mod dense;
#[cfg(any(feature = "convolution", feature = "history", feature = "encode"))]
mod frames;
#[cfg(any(feature = "history", feature = "encode"))]
pub(crate) mod history;
pub(crate) mod input;
pub(crate) mod noise;
#[cfg(any(feature = "one-hot", feature = "encode"))]
pub(crate) mod one_hot;
pub(crate) mod output;
#[cfg(any(feature = "convolution", feature = "encode"))]
pub(crate) mod pictures;
#[cfg(any(feature = "history", feature = "encode"))]
pub(crate) mod recall;
#[cfg(any(feature = "recurrent", feature = "encode"))]
pub(crate) mod recurrent;
#[cfg(any(feature = "smooth-activations", feature = "encode"))]
pub(crate) mod table;

use core::ops::Range;

use crate::ActOptions;
use crate::fixed::{Number, Quad};
use crate::format::Layer;

/// The lengths, in values, of the buffers that layers index.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub inputs: usize,
    pub outputs: usize,
    pub scratch: usize,
    /// The length of a mask.
    pub choices: usize,
}

/// Everything that one `act` works on.
pub(crate) struct Frame<'a, 'options, N: Number> {
    pub observation: &'a [N],
    pub action: &'a mut [N::Action],
    pub scratch: &'a mut [Quad],
    pub options: ActOptions<'options>,
    /// The number of observed values that were out of range.
    pub saturated: u32,
    /// Whether the layer that has just run clamped a hidden value.
    pub is_clamped: bool,
}

pub(crate) trait Kind {
    const NAME: [u32; 2];

    /// Whether `run` stays in bounds and cannot overflow.
    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool;

    /// Indexes with `get`, so that no panic is linked. A checked layer fails only on a mask that
    /// allows nothing.
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()>;
}

/// A family of further kinds may follow a semicolon.
macro_rules! kinds {
    ($($(#[$gate:meta])* $kind:ty,)* $(; $(#[$further:meta])* $family:ident)?) => {
        /// Whether the layer is valid, if this build knows its kind. `own` is its parameters, if the file has them.
        pub(crate) fn check(layer: &Layer, own: Option<&[u32]>, sizes: &Sizes) -> Option<bool> {
            match layer.kind {
                $($(#[$gate])* <$kind>::NAME => {
                    Some(own.is_some_and(|own| <$kind>::check(layer, own, sizes)))
                })*
                $($(#[$further])* _ => $family::check(layer, own, sizes),)?
                #[allow(unreachable_patterns)]
                _ => None,
            }
        }

        #[inline(always)]
        pub(crate) fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
            let own = layer.parameters(parameters)?;
            match layer.kind {
                $($(#[$gate])* <$kind>::NAME => <$kind>::run(layer, own, frame),)*
                $($(#[$further])* _ => {
                    let saturated;
                    (saturated, frame.is_clamped) =
                        $family::run_apart(layer, parameters, frame.observation, frame.scratch)?;
                    frame.saturated = frame.saturated.wrapping_add(saturated);
                    Some(())
                })?
                #[allow(unreachable_patterns)]
                _ => None,
            }
        }
    };
}
#[cfg(any(feature = "convolution", feature = "encode"))]
use kinds;

kinds! {
    input::Input,
    dense::Dense8,
    #[cfg(feature = "int16-weights")]
    dense::Dense16,
    #[cfg(feature = "smooth-activations")]
    table::Table,
    noise::Noise,
    argmax::Argmax,
    output::Output,
    #[cfg(feature = "one-hot")]
    one_hot::OneHot,
    #[cfg(feature = "history")]
    history::History,
    #[cfg(feature = "history")]
    recall::Recall,
    #[cfg(feature = "recurrent")]
    recurrent::Gru,
    #[cfg(feature = "recurrent")]
    recurrent::Lstm,
    ;
    #[cfg(feature = "convolution")]
    pictures
}

const fn name(text: &str) -> [u32; 2] {
    let mut padded = [0; 8];
    padded.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
    bytemuck::must_cast(padded)
}

/// Whether `span` is not empty and lies within `length` values.
fn inside(span: Range<usize>, length: usize) -> bool {
    span.start < span.end && span.end <= length
}

/// Whether each span is [`inside`], and no two overlap.
#[cfg(any(feature = "convolution", feature = "recurrent", feature = "encode"))]
fn are_apart(mut spans: &[Range<usize>], length: usize) -> bool {
    while let Some(span) = spans.split_off_first() {
        if !inside(span.clone(), length)
            || spans.iter().any(|other| span.start < other.end && other.start < span.end)
        {
            return false;
        }
    }
    true
}
