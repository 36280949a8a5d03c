//! Checks recurrent networks against libtorch's own cells in double precision, and against their exports.

use std::time::Duration;

use policy_toolchain::internal::{Agent, Cell, FloatAgent};
use policy_toolchain::{FloatPolicy, Head};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::Frame;
use simulator::{Field, Image, Spec};
use tch::{Device, Kind, Tensor};

use super::conv_tests::convolved;

use super::recurrent::{FeedForward, RecurrentNet};
use super::*;
use crate::nn::oracle::{
    assert_close, assert_stepped_on, doubles, instantiate, outputs_of, step_with_gradient, training_outputs,
};

const TORCH: Engine = Engine::Torch(Device::Cpu);
/// The batch is larger than one shard.
const BATCH: usize = 150;
const OUTPUTS: usize = 2;
const OPTIMIZER: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

struct Case {
    name: &'static str,
    spec: Spec,
    shape: RecurrentNet,
    state: NetworkState,
    values: Vec<f32>,
    frames: Vec<Frame>,
    hidden_state: Vec<f32>,
    follows: Vec<bool>,
}

fn draws(count: usize, rng: &mut Pcg64) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn cases() -> impl Iterator<Item = Case> {
    let names = [
        "memory=gru memory_size=19 hidden=7,9",
        "memory=lstm memory_size=32 hidden=5,6,20 activation=tanh",
        "memory=gru memory_size=1",
        "memory=lstm memory_size=3 hidden=4",
        "memory=gru memory_size=5 hidden=6 network=microrts",
        "memory=gru memory_size=6 hidden=7,9,4 activation=silu",
        "memory=lstm memory_size=6 hidden=7,9 activation=elu",
        "memory=gru memory_size=6 hidden=7,19,4 activation=silu layer_norm=true",
        "memory=lstm memory_size=5 hidden=6,7 network=microrts layer_norm=true",
    ];
    names.into_iter().enumerate().map(|(index, name)| {
        let mut rng = Pcg64::seed_from_u64(1);
        let image = Image::new(8, 8, 1);
        let fields = |count| vec![Field::continuous("x", "", -1e6, 1e6); count];
        let (spec, values, frames) = if name.contains("network") {
            let frames = (0..BATCH).map(|_| (0..image.size()).map(|_| rng.random()).collect()).collect();
            (Spec::of_image("", Duration::ZERO, image, fields(OUTPUTS)), Vec::new(), frames)
        } else {
            (
                Spec::new("", Duration::ZERO, fields(3), fields(OUTPUTS)),
                draws(3 * BATCH, &mut rng),
                Vec::new(),
            )
        };
        let mut builder = ModelBuilder::from_words(&spec, name);
        // The smallest network has no hidden layer, which no flag can say.
        builder.settings.hidden.retain(|_| builder.settings.memory_size > 1);
        let noise = [Noise::None, Noise::StateDependent, Noise::PerAction][index % 3];
        let layout = OutputLayout { outputs: OUTPUTS, noise, has_value: true };
        let shape =
            RecurrentNet::new(&spec, &builder, builder.settings.memory.cell().unwrap(), layout).unwrap();
        let mut state =
            NetworkState::untrained(shape.initial_parameters(Init { log_std: 0.5, ..Init::VALUE }, &mut rng));
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.05..0.05));
        let hidden_state = draws(BATCH * shape.hidden_state_size(), &mut rng);
        let follows = (0..BATCH).map(|row| row > 0 && rng.random_bool(0.85)).collect();
        Case { name, spec, shape, state, values, frames, hidden_state, follows }
    })
}

impl Case {
    fn engines(&self) -> impl Iterator<Item = Engine> {
        InstructionSet::available().map(Engine::Native).filter(|_| self.frames.is_empty()).chain([TORCH])
    }

    fn rows(&self) -> Rows<'_> {
        Rows {
            values: &self.values,
            frames: &self.frames,
            hidden_state: &self.hidden_state,
            follows: &self.follows,
            masks: &[],
        }
    }

    /// Computes the outputs one row at a time, with PyTorch's own cells.
    fn expected(&self, parameters: &Tensor) -> Tensor {
        let net @ RecurrentNet { front, cell, back, .. } = &self.shape;
        let parts = parameters.split_with_sizes(net.sizes().map(|size| size as i64), 0);
        let units = net.units() as i64;
        let given = match front {
            FeedForward::Dense(mlp) => outputs_of(mlp, &parts[0], &doubles(&self.values)),
            FeedForward::Convolutional(front) => convolved(front, &parts[0], &self.frames),
        };
        let sums = given.size()[1];
        let weights = parts[1].narrow(0, 0, sums * units).view([sums, units]);
        let biases = parts[1].narrow(0, sums * units, sums);
        let identity = Tensor::eye(sums, (Kind::Double, Device::Cpu));
        let zeros = biases.zeros_like();
        let mut state = Vec::new();
        let mut outputs = Vec::new();
        for ((given, hidden_state), follows) in
            given.split(1, 0).iter().zip(self.hidden_state.chunks(net.hidden_state_size())).zip(&self.follows)
        {
            if !follows {
                state = doubles(hidden_state).view([1, -1]).split(units, 1);
            }
            state = match cell {
                Cell::Gru => {
                    vec![given.gru_cell(&state[0], &identity, &weights, Some(&zeros), Some(&biases))]
                }
                Cell::Lstm => <[_; 2]>::from(given.lstm_cell(
                    &[&state[0], &state[1]],
                    &identity,
                    &weights,
                    Some(&zeros),
                    Some(&biases),
                ))
                .into(),
            };
            outputs.push(state[0].shallow_clone());
        }
        let rows = outputs_of(back, &parts[2], &Tensor::vstack(&outputs));
        let columns = rows.tensor_split_indices([OUTPUTS as i64, OUTPUTS as i64 + 1], 1);
        Tensor::hstack(&[&columns[0], &columns[2], &columns[1]])
    }
}

#[test]
fn outputs_and_gradients_through_time_are_autograds_on_any_number_of_threads() {
    for case in cases() {
        let parameters = doubles(&case.state.parameters).set_requires_grad(true);
        let expected = case.expected(&parameters);
        let grads = draws(expected.numel(), &mut Pcg64::seed_from_u64(2));
        for engine in case.engines() {
            let step = || {
                let mut network = instantiate(&case.shape, engine, &case.state);
                let outputs = training_outputs(&mut network, case.rows(), BATCH);
                step_with_gradient(&mut network, case.rows(), &grads, OPTIMIZER);
                (outputs, network)
            };
            let [(outputs, alone), (_, shared)] = [1, 3].map(|threads| {
                rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step)
            });
            let name = format!("{} with {engine}", case.name);
            assert_close(&outputs, &expected, &name);
            assert_stepped_on(&alone, &expected.view(-1).dot(&doubles(&grads)), &parameters, &name);
            assert!(alone.state().unwrap().parameters == shared.state().unwrap().parameters, "{name}");
        }
    }
}

#[test]
fn the_exported_graph_follows_the_network_through_an_episode() {
    for case in cases() {
        let policy = case
            .shape
            .export(FloatPolicy::new(case.spec.clone(), Head::Clip), &case.state.parameters, OUTPUTS)
            .unwrap();
        for engine in case.engines() {
            let network = instantiate(&case.shape, engine, &case.state);
            let mut agent = FloatAgent::new(&policy);
            let mut hidden_state = vec![0.0; case.shape.hidden_state_size()];
            let mut row = vec![0.0; case.shape.outputs()];
            let mut action = [0.0; OUTPUTS];
            for time in 0..20 {
                let inputs = case.rows().part(&(time..time + 1), BATCH);
                network
                    .advance(
                        Rows { hidden_state: &hidden_state.clone(), ..inputs },
                        &mut row,
                        &mut hidden_state,
                    )
                    .unwrap();
                let pixels = inputs.frames.concat().into_iter().map(f32::from);
                agent
                    .act(&Vec::from_iter(inputs.values.iter().copied().chain(pixels)), None, &mut action)
                    .unwrap();
            }
            assert_close(&action, &doubles(&row[..OUTPUTS]), case.name);
        }
    }
}
