//! Checks every architecture against a reference in double precision, and against its own export.

use std::time::Duration;

use policy_toolchain::internal::{Add, Agent, Convolution, FloatAgent, Norm, Pool};
use policy_toolchain::{Activation, FloatPolicy, Head};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::Frame;
use simulator::{Field, Image, Spec};
use tch::{Device, Kind, Tensor};

use super::architectures::BUILT_IN;
use super::conv_net::ConvNet;
use super::recurrent::FeedForward;
use super::*;
use crate::nn::oracle::{
    activated, assert_close, assert_stepped_on, doubles, instantiate, standardized, step_with_gradient,
    training_outputs,
};

const ENGINE: Engine = Engine::Torch(Device::Cpu);
/// The batch is larger than one shard, and is not a whole number of shards.
const BATCH: usize = 19;

/// Returns a row of outputs for each stack of frames.
pub(crate) fn convolved(net: &ConvNet, parameters: &Tensor, frames: &[Frame]) -> Tensor {
    let Image { planes, height, width, channels, brightest, .. } = net.image;
    let [planes, height, width, channels] = [planes, height, width, channels].map(|size| size as i64);
    let bytes = Tensor::from_slice(&frames.concat()).view([-1, planes, height, width, channels]);
    let images = bytes.permute([0, 1, 4, 2, 3]).flatten(1, 2).to_kind(Kind::Double) / f64::from(brightest);
    let values = through(net, parameters, images * f64::from(net.pixel_range()));
    let [policy, value] = net.heads.map(|head| head.map(|head| flat(&values[head])));
    let constants =
        parameters.slice(0, net.weights() as i64, None, 1).expand([values[0].size()[0], -1], false);
    let shown = flat(&values[net.trunk].detach()).narrow(1, 0, net.features() as i64);
    let columns = [policy, Some(shown), Some(constants), value];
    Tensor::hstack(&columns.into_iter().flatten().collect::<Vec<_>>())
}

fn flat(values: &Tensor) -> Tensor {
    values.movedim(1, -1).flatten(1, -1)
}

/// Returns the value of each node.
fn through(net: &ConvNet, parameters: &Tensor, images: Tensor) -> Vec<Tensor> {
    let mut values = vec![images];
    for (index, node) in net.graph.nodes().iter().enumerate().skip(1) {
        let input = &values[node.inputs[0]];
        let value = match net.weighted.iter().find(|layer| layer.node == index) {
            None if node.downcast::<Pool>().is_some() => input.max_pool2d(3, 2, 1, 1, false),
            None if node.downcast::<Add>().is_some() => input + &values[node.inputs[1]],
            None => input.shallow_clone(),
            Some(layer) => {
                let [weights, biases] = [&layer.weights, &layer.biases]
                    .map(|span| parameters.narrow(0, span.start as i64, span.len() as i64));
                let mut weights =
                    weights.view(&layer.axes.iter().map(|&size| size as i64).collect::<Vec<_>>()[..]);
                if let Some(gain) = net.contrast().filter(|_| index == 1) {
                    weights =
                        (&weights - weights.mean_dim(&[1, 2, 3][..], true, Kind::Double)) * f64::from(gain);
                }
                match node.downcast() {
                    Some(Convolution { output_padding: Some(_), .. }) => {
                        input.conv_transpose2d(&weights.movedim(-1, 1), Some(biases), 2, 1, 1, 1, 1)
                    }
                    Some(Convolution { window, .. }) => input.conv2d(
                        &weights.movedim(-1, 1),
                        Some(biases),
                        window.stride[0] as i64,
                        window.padding[0][0] as i64,
                        1,
                        1,
                    ),
                    None if node.downcast::<Norm>().is_some() => standardized(input) * weights + biases,
                    None => flat(input).linear(&weights, Some(biases)),
                }
            }
        };
        values.push(if node.activation == Activation::Identity {
            value
        } else {
            activated(net.settings.activation, value)
        });
    }
    values
}

/// A network with random parameters, and a batch of random frames for it.
pub(crate) struct Case {
    name: String,
    spec: Spec,
    net: ConvNet,
    state: NetworkState,
    frames: Vec<Frame>,
}

impl Case {
    /// Each observation is `stack` frames. A network for single frames has state-dependent noise.
    pub(crate) fn new(
        architecture: &'static Architecture,
        words: &str,
        image: Image,
        stack: usize,
        outputs: usize,
    ) -> Self {
        let actions = (0..outputs).map(|index| Field::continuous(&format!("push[{index}]"), "", -1e6, 1e6));
        let spec = Spec::of_image("", Duration::ZERO, image, actions.collect());
        let builder = ModelBuilder { architecture, ..ModelBuilder::from_words(&spec, words) };
        let noise = if stack == 1 && outputs < 10 { Noise::StateDependent } else { Noise::PerAction };
        let layout = OutputLayout { outputs, noise, has_value: true };
        let Ok(FeedForward::Convolutional(net)) = builder.feed_forward(&spec, &[11], layout) else {
            panic!("{} has no convolutions for this image", architecture.name)
        };
        let mut rng = Pcg64::seed_from_u64(1);
        let mut state =
            NetworkState::untrained(net.initial_parameters(Init { log_std: 0.5, ..Init::VALUE }, &mut rng));
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.02..0.02));
        let frame = |_| (0..image.size() / stack).map(|_| rng.random_range(0..=image.brightest)).collect();
        let frames = (0..BATCH * stack).map(frame).collect();
        Self { name: format!("{} {words}", architecture.name), spec, net: *net, state, frames }
    }

    pub(crate) fn check_against_autograd(&self) {
        let Self { name, net, state, frames, .. } = self;
        let parameters = doubles(&state.parameters).set_requires_grad(true);
        let expected = convolved(net, &parameters, frames);
        let mut rng = Pcg64::seed_from_u64(2);
        let grads: Vec<f32> = (0..expected.numel()).map(|_| rng.random_range(-1.0..1.0)).collect();
        let step = || {
            let mut network = instantiate(net, ENGINE, state);
            let rows = Rows { frames, ..Rows::default() };
            let outputs = training_outputs(&mut network, rows, BATCH);
            step_with_gradient(&mut network, rows, &grads, OptimizerSettings::adam(1e-3, f32::INFINITY));
            (outputs, network)
        };
        let [(outputs, alone), (_, shared)] = [1, 3].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step)
        });
        assert_close(&outputs, &expected, name);
        assert_stepped_on(&alone, &expected.view(-1).dot(&doubles(&grads)), &parameters, name);
        assert!(alone.state().unwrap().parameters == shared.state().unwrap().parameters, "{name}");
    }

    pub(crate) fn check_export(&self) {
        let Self { name, spec, net, state, frames } = self;
        let mut action = vec![0.0; spec.actions.len()];
        let policy =
            net.export(FloatPolicy::new(spec.clone(), Head::Clip), &state.parameters, action.len()).unwrap();
        let observation: Vec<f32> =
            frames.concat()[..spec.observations.len()].iter().map(|&byte| byte.into()).collect();
        FloatAgent::new(&policy).act(&observation, None, &mut action).unwrap();
        let expected = convolved(net, &doubles(&state.parameters), frames);
        assert_close(&action, &expected.get(0).narrow(0, 0, action.len() as i64), name);
    }
}

fn cases() -> impl Iterator<Item = Case> {
    let cases = [
        ("nature", "", Image::new(40, 36, 1).with_planes(4), 4, 5),
        ("impala", "activation=tanh", Image::new(10, 7, 1).with_planes(3), 1, 3),
        ("small", "contrast=3", Image::new(24, 20, 1).with_planes(2), 2, 5),
        ("impala", "", Image::new(8, 8, 3).with_planes(2), 2, 3),
        ("microrts", "", Image::new(9, 8, 5).with_brightest(1), 1, 4),
        ("impala", "activation=silu", Image::new(8, 8, 1), 1, 2),
        ("microrts", "activation=elu", Image::new(9, 8, 2), 1, 2),
        ("microrts", "layer_norm=true", Image::new(9, 8, 2), 1, 2),
        ("gridnet", "", Image::new(16, 16, 2).with_brightest(1), 1, 2 * 256),
    ];
    cases.into_iter().map(|(name, words, image, stack, outputs)| {
        Case::new(BUILT_IN.iter().find(|known| known.name == name).unwrap(), words, image, stack, outputs)
    })
}

#[test]
fn outputs_and_gradients_are_autograds_on_any_number_of_threads() {
    cases().for_each(|case| case.check_against_autograd());
}

#[test]
fn the_exported_graph_gives_the_networks_outputs() {
    cases().for_each(|case| case.check_export());
}
