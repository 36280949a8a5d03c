//! The kinds of layer. Each has a file that says how to check it, run it, count its work, and give it to tract.

pub(crate) mod argmax;
pub(crate) mod dense;
#[cfg(any(feature = "convolution", feature = "history", feature = "encode"))]
mod frames;
#[cfg(any(feature = "graph", feature = "encode"))]
pub(crate) mod graph;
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
#[cfg(feature = "tract")]
use crate::tract_graph::{Graph, TractResult, bail};
#[cfg(feature = "encode")]
use crate::work::Work;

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

    /// Counts how often `run` takes each piece of its code, beside the [`Step::Layer`](crate::work::Step) that starts it.
    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()>;

    /// Adds the layer to tract's graph. Those that read the observation have no translation, as the runtime runs them.
    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, _parameters: &[u32], _graph: &mut Graph) -> TractResult<()> {
        bail!("no translation for {}", layer.kind())
    }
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
                    (saturated, frame.is_clamped) = $family::run_apart(layer, parameters, frame.observation, frame.scratch)?;
                    frame.saturated = frame.saturated.wrapping_add(saturated);
                    Some(())
                })?
                #[allow(unreachable_patterns)]
                _ => None,
            }
        }

        #[cfg(feature = "encode")]
        pub(crate) fn count(layer: &Layer, own: &[u32], work: &mut $crate::work::Work) -> Option<()> {
            match layer.kind {
                $($(#[$gate])* <$kind>::NAME => <$kind>::count(layer, own, work),)*
                $($(#[$further])* _ => $family::count(layer, own, work),)?
                #[allow(unreachable_patterns)]
                _ => None,
            }
        }

        #[cfg(feature = "tract")]
        pub(crate) fn translate(
            layer: &Layer,
            own: &[u32],
            graph: &mut $crate::tract_graph::Graph,
        ) -> $crate::tract_graph::TractResult<()> {
            match layer.kind {
                $($(#[$gate])* <$kind>::NAME => <$kind>::translate(layer, own, graph),)*
                $($(#[$further])* _ => $family::translate(layer, own, graph),)?
                #[allow(unreachable_patterns)]
                _ => $crate::tract_graph::bail!("no translation for {}", layer.kind()),
            }
        }
    };
}

/// Lists kinds that run out of line, so that a policy without them takes no longer for their being there.
#[cfg(any(feature = "graph", feature = "encode"))]
macro_rules! family {
    ($($kinds:tt)*) => {
        $crate::layers::kinds! { $($kinds)* }

        /// Returns the frame's `saturated` and `is_clamped`.
        #[cold]
        #[inline(never)]
        pub(super) fn run_apart<N: Number>(
            layer: &Layer,
            parameters: &[u32],
            observation: &[N],
            scratch: &mut [$crate::fixed::Quad],
        ) -> Option<(u32, bool)> {
            let options = $crate::options::ActOptions::new();
            let mut frame = Frame { observation, action: &mut [], scratch, options, saturated: 0, is_clamped: false };
            run(layer, parameters, &mut frame).map(|()| (frame.saturated, frame.is_clamped))
        }
    };
}

#[cfg(all(feature = "graph", not(feature = "convolution")))]
use graph as further;
#[cfg(feature = "convolution")]
use pictures as further;
#[cfg(any(feature = "graph", feature = "encode"))]
use {family, kinds};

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
    #[cfg(feature = "graph")]
    further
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
#[cfg(any(feature = "graph", feature = "recurrent", feature = "encode"))]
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
