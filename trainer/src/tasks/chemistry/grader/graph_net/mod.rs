//! The shapes of GRADER's networks that pass messages between objects. Each reads the objects' one-hot colours and
//! then the one-hot action, and gives an output for each colour of each object.

#[cfg(feature = "torch")]
mod torch;

use anyhow::{Result, bail};
use rand_pcg::Pcg64;
use simulator::tasks::chemistry::{Edges, Size};

use crate::nn::{GET_TORCH, HiddenActivation, Init, InstructionSet, Mlp, Model, Network, NetworkState};

const WIDTH: usize = 64;

#[derive(Clone)]
#[cfg_attr(not(feature = "torch"), allow(dead_code))]
pub(crate) struct GraphNet {
    pub(super) size: Size,
    /// The dense layers. The first ones embed each object, and the next one embeds the action.
    pub(super) layers: Vec<Mlp>,
    pub(super) passing: Passing,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "torch"), allow(dead_code))]
pub(super) enum Passing {
    /// Each object has a GRU, which starts from its own embedding and reads those of its parents, the action first.
    /// Its layers read the input, read the state, and decode.
    Recurrent { edges: Edges, is_acted_on: Vec<bool> },
    /// A graph convolution takes three rounds, in each of which every node hears from all. One layer reads the
    /// node itself and another the mean of all nodes. With the second alone, every node would give the same
    /// outputs.
    Convolutional,
}

impl GraphNet {
    pub(crate) fn recurrent(size: Size, edges: Edges, is_acted_on: Vec<bool>) -> Self {
        let outputs = [3 * WIDTH, 3 * WIDTH, size.colours].repeat(size.objects);
        Self::new(size, &outputs, Passing::Recurrent { edges, is_acted_on })
    }

    pub(crate) fn convolutional(size: Size) -> Self {
        Self::new(size, &[WIDTH, WIDTH, WIDTH, WIDTH, size.colours, size.colours], Passing::Convolutional)
    }

    fn new(size: Size, outputs: &[usize], passing: Passing) -> Self {
        let embeddings = vec![size.colours; size.objects]
            .into_iter()
            .chain([size.actions()])
            .map(|inputs| [inputs, WIDTH]);
        let widths = embeddings.chain(outputs.iter().map(|&outputs| [WIDTH, outputs]));
        Self {
            size,
            layers: widths.map(|widths| Mlp::plain(&widths, HiddenActivation::Relu)).collect(),
            passing,
        }
    }
}

impl Model for GraphNet {
    fn outputs(&self) -> usize {
        self.size.actions()
    }

    fn parameters(&self) -> usize {
        self.layers.iter().map(Mlp::parameters).sum()
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        self.layers.iter().map(|layer| layer.working_floats(batch_size)).sum()
    }

    fn initial_parameters(&self, init: Init, rng: &mut Pcg64) -> Vec<f32> {
        self.layers.iter().flat_map(|layer| layer.initial_parameters(init, rng)).collect()
    }

    fn native(&self, _: InstructionSet, _: &NetworkState) -> Result<Box<dyn Network>> {
        bail!("gnn and a `node_network` of gru need libtorch: leave out --engine, and {GET_TORCH}")
    }
}
