//! Every architecture against a plain statement of it in double precision, and against its own export.

use std::time::Duration;

use policy_toolchain::internal::{Agent, FloatAgent};
use policy_toolchain::{FloatPolicy, Head};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::Frame;
use simulator::{Field, Image, Spec};
use tch::{Device, Kind, Tensor};

use super::conv_net::{ConvNet, Layer, Product};
use super::*;
use crate::config::Config;
use crate::oracle::{activated, assert_close, assert_descended, doubles};

const ENGINE: Engine = Engine::Torch(Device::Cpu);
/// More than one shard's, and not a whole number of them.
const BATCH: usize = 19;

/// A row for each stack of frames.
pub(crate) fn convolved(shape: &Shape, parameters: &Tensor, frames: &[Frame]) -> Tensor {
    let Shape::Convolutional(net) = shape else { panic!("the network is dense") };
    let Image { planes, height, width, channels, brightest, .. } = net.image;
    let [planes, height, width, channels] = [planes, height, width, channels].map(|size| size as i64);
    let bytes = Tensor::from_slice(&frames.concat()).view([-1, planes, height, width, channels]);
    let images = bytes.permute([0, 1, 4, 2, 3]).flatten(1, 2).to_kind(Kind::Double) / f64::from(brightest);
    let features = through(net, &net.trunk, parameters, images * f64::from(net.pixel_range));
    let head = |layers: &[Layer]| {
        (!layers.is_empty()).then(|| flat(through(net, layers, parameters, features.shallow_clone())))
    };
    let constants = parameters.slice(0, net.weights as i64, None, 1).expand([features.size()[0], -1], false);
    let shown = flat(features.detach()).narrow(1, 0, net.features() as i64);
    let columns = [head(&net.policy), Some(shown), Some(constants), head(&net.value)];
    Tensor::hstack(&columns.into_iter().flatten().collect::<Vec<_>>())
}

fn flat(values: Tensor) -> Tensor {
    values.movedim(1, -1).flatten(1, -1)
}

fn through(net: &ConvNet, layers: &[Layer], parameters: &Tensor, inputs: Tensor) -> Tensor {
    let activate = |values| activated(net.activation, values);
    layers.iter().fold(inputs, |values, layer| match layer {
        Layer::Activation => activate(values),
        Layer::Pooling => values.max_pool2d(3, 2, 1, 1, false),
        Layer::Residual(block) => through(net, block, parameters, values.shallow_clone()) + values,
        Layer::Weighted(layer) => {
            let [weights, biases] = [layer.weights(), layer.biases()]
                .map(|span| parameters.narrow(0, span.start as i64, span.len() as i64));
            let mut filters = weights.view(layer.axes().map(|size| size as i64)).movedim(-1, 1);
            if let Some(gain) = net.contrast.filter(|_| layer.offset == 0) {
                filters = (&filters - filters.mean_dim(&[1, 2, 3][..], true, Kind::Double)) * f64::from(gain);
            }
            let results = match layer.product {
                Product::Dense => flat(values).linear(&filters.flatten(1, -1), Some(biases)),
                Product::Convolution(geometry) => values.conv2d(
                    &filters,
                    Some(biases),
                    geometry.stride as i64,
                    geometry.padding as i64,
                    1,
                    1,
                ),
                Product::Transposed(_) => values.conv_transpose2d(&filters, Some(biases), 2, 1, 1, 1, 1),
            };
            if layer.is_activated { activate(results) } else { results }
        }
    })
}

struct Case {
    name: &'static str,
    spec: Spec,
    shape: Shape,
    state: NetworkState,
    frames: Vec<Frame>,
}

fn cases() -> impl Iterator<Item = Case> {
    let cases = [
        ("network=nature", Image::new(40, 36, 1).with_planes(4), 4, 5),
        ("network=impala activation=tanh", Image::new(10, 7, 1).with_planes(3), 1, 3),
        ("network=small contrast=3", Image::new(24, 20, 1).with_planes(2), 2, 5),
        ("network=impala", Image::new(8, 8, 3).with_planes(2), 2, 3),
        ("network=microrts", Image::new(9, 8, 5).with_brightest(1), 1, 4),
        ("network=overcooked activation=leaky-relu", Image::new(5, 4, 6).with_brightest(3), 1, 6),
        ("network=gridnet", Image::new(16, 16, 2).with_brightest(1), 1, 2 * 256),
    ];
    cases.into_iter().map(|(name, image, stack, outputs)| {
        let actions = (0..outputs).map(|index| Field::continuous(&format!("push[{index}]"), "", -1e6, 1e6));
        let (spec, mut rng) =
            (Spec::of_image("", Duration::ZERO, image, actions.collect()), Pcg64::seed_from_u64(1));
        let learning = Config::of(&spec, &format!("hidden=11 {name}")).learning;
        let shape =
            Shape::new(&spec, &learning, outputs, true).unwrap().with_constants(stack == 1, |_| stack);
        let mut state = shape.untrained(1.0, 0.5, &mut rng);
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.02..0.02));
        let frame = |_| (0..image.size() / stack).map(|_| rng.random_range(0..=image.brightest)).collect();
        Case { name, spec, shape, state, frames: (0..BATCH * stack).map(frame).collect() }
    })
}

#[test]
fn outputs_and_gradients_are_autograds_on_any_number_of_threads() {
    for Case { name, shape, state, frames, .. } in cases() {
        let (parameters, mut rng) =
            (doubles(&state.parameters).set_requires_grad(true), Pcg64::seed_from_u64(2));
        let (expected, inputs) =
            (convolved(&shape, &parameters, &frames), Rows { frames: &frames, ..Rows::default() });
        let grads: Vec<f32> = (0..expected.numel()).map(|_| rng.random_range(-1.0..1.0)).collect();
        let step = || {
            let mut network = shape.network(ENGINE, &state).unwrap();
            let outputs = network.forward(inputs).unwrap().to_vec();
            network.optimizer_step(&grads, OptimizerSettings::adam(1e-3, f32::INFINITY)).unwrap();
            (outputs, network)
        };
        let [(outputs, alone), (_, shared)] = [1, 3].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step)
        });
        assert_close(&outputs, &expected, name);
        assert_descended(alone.as_ref(), &expected.view(-1).dot(&doubles(&grads)), &parameters, name);
        assert!(alone.state().unwrap().parameters == shared.state().unwrap().parameters, "{name}");
    }
}

#[test]
fn the_exported_graph_gives_the_networks_outputs() {
    for Case { name, spec, shape, state, frames } in cases() {
        let (inputs, mut action) = (spec.observations.len(), vec![0.0; spec.actions.len()]);
        let policy = shape.extend(FloatPolicy::new(spec, Head::Clip), &state.parameters, action.len());
        let observation: Vec<f32> = frames.concat()[..inputs].iter().map(|&byte| byte.into()).collect();
        FloatAgent::new(&policy).act(&observation, None, &mut action).unwrap();
        let expected = convolved(&shape, &doubles(&state.parameters), &frames);
        assert_close(&action, &expected.get(0).narrow(0, 0, action.len() as i64), name);
    }
}
