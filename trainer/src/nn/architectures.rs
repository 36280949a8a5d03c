//! The architectures that `--network` names.

use anyhow::Result;
use policy_toolchain::Window;
use simulator::Spec;

use super::conv_builder::{ConvBuilder, ConvPlan};
use super::conv_net::WeightInit;
use crate::settings::ensure_setting;

/// The value of `network` that leaves the choice to the task.
pub(crate) const AUTO: &str = "auto";
/// The Nature network's three convolutions need an image with sides of at least this many pixels.
const MIN_SIDE_FOR_NATURE: usize = 36;

/// A kind of network. A task may register more.
pub(crate) struct Architecture {
    pub name: &'static str,
    pub kind: Kind,
}

pub(crate) enum Kind {
    /// The network has only dense layers, and reads an image as a flat vector.
    Dense,
    Convolutional(ConvPlan),
    /// A network with convolutions that one task builds for itself.
    OfTask {
        task: &'static str,
        is_task: fn(&Spec) -> bool,
    },
}

pub(crate) static BUILT_IN: [Architecture; 6] = [MLP, NATURE, SMALL, IMPALA, MICRORTS, GRIDNET];

pub(crate) const MLP: Architecture = Architecture { name: "mlp", kind: Kind::Dense };
/// The Nature DQN network (Mnih and others, 2015).
const NATURE: Architecture =
    convolutional("nature", |net| unpadded(net, &[[32, 8, 4], [64, 4, 2], [64, 3, 1]]));
/// The first DQN network (Mnih and others, 2013).
const SMALL: Architecture = convolutional("small", |net| unpadded(net, &[[16, 8, 4], [32, 4, 2]]));
/// IMPALA's residual network (Espeholt and others, 2018).
const IMPALA: Architecture = convolutional("impala", |net| {
    let stage = |net, channels| {
        ConvBuilder::same_size(net, channels, false, WeightInit::Uniform)?.pooling().residual()?.residual()
    };
    Ok([16, 32, 32].into_iter().try_fold(net, stage)?.activation())
});
/// The small network for microRTS (Huang and others, 2021).
const MICRORTS: Architecture = convolutional("microrts", |net| unpadded(net, &[[16, 3, 2], [32, 2, 1]]));
/// GridNet, an encoder and a decoder that give an action for each cell (Huang and others, 2021).
const GRIDNET: Architecture = {
    let plan = ConvPlan::new(|net| {
        [32, 64, 128, 256].into_iter().try_fold(net, |net, channels| {
            Ok(net.same_size(channels, false, WeightInit::Hidden)?.pooling().activation())
        })
    });
    Architecture { name: "gridnet", kind: Kind::Convolutional(ConvPlan { acts_per_cell: true, ..plan }) }
};

const fn convolutional(name: &'static str, encoder: fn(ConvBuilder) -> Result<ConvBuilder>) -> Architecture {
    Architecture { name, kind: Kind::Convolutional(ConvPlan::new(encoder)) }
}

/// Adds a convolution for each triple of channels, kernel size and stride.
fn unpadded<'a>(net: ConvBuilder<'a>, layers: &[[usize; 3]]) -> Result<ConvBuilder<'a>> {
    layers.iter().try_fold(net, |net, &[channels, kernel, stride]| {
        net.convolution(Window::new(kernel, stride, 0), channels)
    })
}

impl Architecture {
    /// Returns the architecture that `auto` selects, unless the task has a network of its own.
    pub(crate) fn default_for(spec: &Spec) -> &'static Self {
        match spec.image {
            None => &MLP,
            Some(image) if image.height.min(image.width) < MIN_SIDE_FOR_NATURE => &MICRORTS,
            Some(_) => &NATURE,
        }
    }

    pub(crate) fn has_convolutions(&self) -> bool {
        !matches!(self.kind, Kind::Dense)
    }

    /// Fails if this kind of network cannot read the spec's observations.
    pub(crate) fn check_suits(&self, spec: &Spec) -> Result<()> {
        let name = self.name;
        match self.kind {
            Kind::Dense => {}
            Kind::Convolutional(_) => ensure_setting!(
                spec.image.is_some(),
                "network",
                "cannot be {name}, as {} does not observe a picture",
                spec.id
            ),
            Kind::OfTask { task, is_task } => {
                ensure_setting!(is_task(spec), "network", "cannot be {name}, which is for {task}");
            }
        }
        Ok(())
    }
}
