//! Recurrent networks against libtorch's own cells in double precision, and against their exports.

use std::time::Duration;

use policy_toolchain::internal::{Agent, Cell, FloatAgent};
use policy_toolchain::{FloatPolicy, Head};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::Frame;
use simulator::tasks::babyai::Role;
use simulator::{Field, Image, Spec};
use tch::{Device, Kind, Tensor};

use super::conv_tests::convolved;
use super::recurrent::RecurrentNet;
use super::*;
use crate::config::Config;
use crate::distribution::mask_logits;
use crate::oracle::{assert_close, assert_descended, doubles, outputs_of};

const TORCH: Engine = Engine::Torch(Device::Cpu);
/// More than one shard's.
const BATCH: usize = 150;
const OUTPUTS: usize = 2;
const DESCENT: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

struct Case {
    name: &'static str,
    spec: Spec,
    shape: Shape,
    state: NetworkState,
    values: Vec<f32>,
    frames: Vec<Frame>,
    memory: Vec<f32>,
    follows: Vec<bool>,
}

fn draws(count: usize, rng: &mut Pcg64) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn cases() -> impl Iterator<Item = Case> {
    let names = [
        "memory=gru memory_size=19 hidden=7,9",
        "memory=lstm memory_size=32 hidden=5,6,20 activation=tanh",
        "memory=gru memory_size=1 hidden=[]",
        "memory=lstm memory_size=3 hidden=4",
        "memory=gru memory_size=5 hidden=6 network=microrts",
    ];
    names.into_iter().enumerate().map(|(index, name)| {
        let (mut rng, image) = (Pcg64::seed_from_u64(1), Image::new(8, 8, 1));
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
        let shape = Shape::new(&spec, &Config::of(&spec, name).learning, OUTPUTS, true).unwrap();
        let shape = shape.with_constants(index == 1, |_| index % 3);
        let mut state = shape.untrained(1.0, 0.5, &mut rng);
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.05..0.05));
        let (memory, follows) = (
            draws(BATCH * shape.memory(), &mut rng),
            (0..BATCH).map(|row| row > 0 && rng.random_bool(0.85)).collect(),
        );
        Case { name, spec, shape, state, values, frames, memory, follows }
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
            memory: &self.memory,
            follows: &self.follows,
            masks: &[],
        }
    }

    /// One row at a time.
    fn expected(&self, parameters: &Tensor) -> Tensor {
        let Shape::Recurrent(net @ RecurrentNet { front, cell, back, .. }) = &self.shape else {
            unreachable!()
        };
        let (parts, units) =
            (parameters.split_with_sizes(net.sizes().map(|size| size as i64), 0), net.units() as i64);
        let given = match &**front {
            Shape::Dense(mlp) => outputs_of(mlp, &parts[0], &doubles(&self.values)),
            images => convolved(images, &parts[0], &self.frames),
        };
        let sums = given.size()[1];
        let (weights, biases) =
            (parts[1].narrow(0, 0, sums * units).view([sums, units]), parts[1].narrow(0, sums * units, sums));
        let (identity, zeros) = (Tensor::eye(sums, (Kind::Double, Device::Cpu)), biases.zeros_like());
        let (mut state, mut outputs) = (Vec::new(), Vec::new());
        for ((given, memory), follows) in
            given.split(1, 0).iter().zip(self.memory.chunks(net.memory())).zip(&self.follows)
        {
            if !follows {
                state = doubles(memory).view([1, -1]).split(units, 1);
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
                let mut network = case.shape.network(engine, &case.state).unwrap();
                let outputs = network.forward(case.rows()).unwrap().to_vec();
                network.optimizer_step(&grads, DESCENT).unwrap();
                (outputs, network)
            };
            let [(outputs, alone), (_, shared)] = [1, 3].map(|threads| {
                rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(step)
            });
            let name = format!("{} with {engine}", case.name);
            assert_close(&outputs, &expected, &name);
            assert_descended(alone.as_ref(), &expected.view(-1).dot(&doubles(&grads)), &parameters, &name);
            assert!(alone.state().unwrap().parameters == shared.state().unwrap().parameters, "{name}");
        }
    }
}

#[test]
fn the_exported_graph_follows_the_network_through_an_episode() {
    for case in cases() {
        let policy = case.shape.extend(
            FloatPolicy::new(case.spec.clone(), Head::Clip),
            &case.state.parameters,
            OUTPUTS,
        );
        for engine in case.engines() {
            let (network, mut agent) =
                (case.shape.network(engine, &case.state).unwrap(), FloatAgent::new(&policy));
            let (mut memory, mut row, mut action) =
                (vec![0.0; case.shape.memory()], vec![0.0; case.shape.outputs()], [0.0; OUTPUTS]);
            for time in 0..20 {
                let inputs = case.rows().part(&(time..time + 1), BATCH);
                network.advance(Rows { memory: &memory.clone(), ..inputs }, &mut row, &mut memory).unwrap();
                let pixels = inputs.frames.concat().into_iter().map(f32::from);
                agent
                    .act(&Vec::from_iter(inputs.values.iter().copied().chain(pixels)), None, &mut action)
                    .unwrap();
            }
            assert_close(&action, &doubles(&row[..OUTPUTS]), case.name);
        }
    }
}

#[test]
fn a_pair_learns_on_what_it_played_and_each_export_plays_its_own_turns() {
    for (settings, engine) in [
        ("memory=none", Engine::Native(InstructionSet::fastest())),
        ("memory=lstm memory_size=9", Engine::Native(InstructionSet::fastest())),
        ("memory=lstm memory_size=48 network=film", TORCH),
        ("memory=gru memory_size=40 network=film archimedean=true informed_sender=true", TORCH),
    ] {
        let spec = simulator::make("BabyAI-GoToObjLocked-v0").unwrap().spec();
        let config = Config::of(&spec, &format!("normalize_observations=false n=3 len_message=3 {settings}"));
        let (dialogue, mut rng) = (config.dialogue().unwrap(), Pcg64::seed_from_u64(3));
        let shape = Shape::taking_turns(dialogue, &config.learning).unwrap();
        let mut state = shape.untrained(1.0, 0.0, &mut rng);
        state.parameters.iter_mut().for_each(|value| *value += rng.random_range(-0.1..0.1));
        let (Shape::Turns(turns), mut network) = (&shape, shape.network(engine, &state).unwrap()) else {
            unreachable!()
        };
        let mut agents = Role::BOTH.map(|role| FloatAgent::owning(turns.policy(role, &state.parameters)));

        let mut env = config
            .setup
            .options()
            .open(spec.id.as_str().into(), &policy_toolchain::Silent)
            .unwrap()
            .make()
            .unwrap();
        let spec = env.spec();
        let (mut observation, mut mask) =
            (vec![0.0; spec.observations.len()], vec![true; spec.mask_length()]);
        let (mut values, mut memories, mut played, mut memory) =
            (Vec::new(), Vec::new(), Vec::new(), vec![0.0; shape.memory()]);
        env.reset(5, &mut observation).unwrap();
        for _ in 0..40 {
            let mut row = vec![0.0; shape.outputs()];
            values.extend(&observation);
            memories.extend(&memory);
            network
                .advance(Rows { memory: &memory.clone(), ..Rows::of(&observation) }, &mut row, &mut memory)
                .unwrap();
            played.extend(&row);

            env.mask(&mut mask);
            mask_logits(&mut row, &mask);
            let (mut rest, role) = (&row[..], Role::BOTH[observation[0] as usize]);
            let best = spec
                .actions
                .iter()
                .map(|field| doubles(rest.split_off(..field.domain.width()).unwrap()).argmax(0, false));
            let best: Vec<f32> = best.map(|choice| choice.double_value(&[]) as f32).collect();
            let (own, mut action) = (dialogue.spec_of(role), vec![0.0; best.len()]);
            let action = &mut action[role as usize..][..own.actions.len()];
            agents[role as usize].act(&observation[1..][..own.observations.len()], None, action).unwrap();
            assert_eq!(*action, best[role as usize..][..action.len()], "{settings}");
            env.step(
                &Vec::from_iter(spec.actions.iter().map(|field| field.domain.sample(&mut rng))),
                &mut observation,
            )
            .unwrap();
        }
        // Only each agent's first row may read its memory.
        memories[2 * shape.memory()..].fill(9.0);
        let follows: Vec<bool> = (0..40).map(|row| row > 0).collect();
        let rows = Rows { memory: &memories, follows: &follows, ..Rows::of(&values) };
        assert_close(network.forward(rows).unwrap(), &doubles(&played), settings);
    }
}
