//! Checks every engine and instruction set against tch's autograd and optimisers, in double precision.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tch::nn::{Adam, OptimizerConfig, RmsProp, VarStore};
use tch::{Device, Kind, Tensor};

use super::*;
use crate::nn::HiddenActivation::{Elu, LeakyRelu, Relu, Silu, Tanh};
use crate::nn::oracle::{
    assert_close, doubles, instantiate, outputs_of, step_with_gradient, training_outputs,
};

const LEARNING_RATE: f32 = 1e-2;
/// RMSprop's first steps are ten times as long as Adam's.
const RMSPROP_RATE: f32 = LEARNING_RATE / 10.0;

/// With about 22,000 parameters this makes four shards, of which the last is short.
const SHARDED_BATCH: usize = 1701;

fn engines() -> impl Iterator<Item = Engine> {
    InstructionSet::available().map(Engine::Native).chain([Engine::Torch(Device::Cpu)])
}

/// Returns shapes, each with a batch size. Most leave a partial SIMD vector and tile, and both kinds of last layer occur.
fn cases() -> impl Iterator<Item = (Mlp, usize)> {
    let sizes: [(&[usize], usize, usize); 8] = [
        (&[3, 64, 64, 1], 1, 100),
        (&[7, 37, 19, 3], 3, 53),
        (&[17, 71, 13], 0, 11),
        (&[5, 128, 2, 9, 5], 2, 8),
        (&[1, 1, 1], 0, 1),
        (&[6, 2], 2, 7),
        (&[21, 11], 0, 5),
        (&[130, 33, 4], 0, 2),
    ];
    let normalized = [sizes[0], sizes[1], sizes[2], sizes[7]].map(|size| (size, true));
    sizes.map(|size| (size, false)).into_iter().chain(normalized).flat_map(
        |((widths, constants, batch), layer_norm)| {
            let shows_features = constants > 1;
            [Relu, Tanh, LeakyRelu, Elu, Silu].map(|activation| {
                (Mlp { layer_norm, shows_features, constants, ..Mlp::plain(widths, activation) }, batch)
            })
        },
    )
}

fn random(count: usize, rng: &mut Pcg64) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Returns random parameters, in which the biases are not zero either.
fn random_state(shape: &Mlp, rng: &mut Pcg64) -> NetworkState {
    let parameters = shape.initial_parameters(Init { log_std: 0.5, ..Init::VALUE }, rng);
    NetworkState::untrained(parameters.iter().map(|value| value + rng.random_range(-0.1..0.1)).collect())
}

#[test]
fn outputs_and_gradients_are_autograds() {
    let mut rng = Pcg64::seed_from_u64(1);
    let sharded = (Mlp { constants: 2, ..Mlp::plain(&[9, 150, 130, 3], Tanh) }, SHARDED_BATCH);
    for (shape, batch) in cases().chain([sharded]) {
        let state = random_state(&shape, &mut rng);
        let [inputs, grads] = [shape.inputs(), shape.outputs()].map(|width| random(batch * width, &mut rng));
        let [parameters, traced] =
            [&state.parameters, &inputs].map(|values| doubles(values).set_requires_grad(true));
        let expected = outputs_of(&shape, &parameters, &traced);
        (expected.view(-1) * doubles(&grads)).sum(Kind::Double).backward();

        for engine in engines() {
            let case = format!("{:?} {:?} with {engine}", shape.widths, shape.activation);
            let mut network = instantiate(&shape, engine, &state);
            let mut inferred = vec![0.0; grads.len()];
            network.infer(Rows::of(&inputs), &mut inferred).unwrap();
            assert_close(&inferred, &expected, &case);
            assert_eq!(training_outputs(&mut network, Rows::of(&inputs), batch), inferred, "{case}");
            let spans = [0..shape.inputs(), shape.inputs() - 1..shape.inputs()];
            for columns in spans.into_iter().filter(|_| engine.is_native()) {
                network.forward(Rows::of(&inputs)).unwrap();
                let expected = traced.grad().view([batch as i64, -1]).narrow(
                    1,
                    columns.start as i64,
                    columns.len() as i64,
                );
                assert_close(network.input_gradient(&grads, columns).unwrap(), &expected, &case);
            }
            let norm = step_with_gradient(
                &mut network,
                Rows::of(&inputs),
                &grads,
                OptimizerSettings::adam(LEARNING_RATE, f32::INFINITY),
            );
            assert_close(&[norm], &parameters.grad().norm(), &case);
            // After one step, Adam's first moment is a tenth of the gradient.
            assert_close(&network.state().unwrap().moments[0], &(parameters.grad() * 0.1), &case);
        }
    }
}

/// Takes ten steps that pull the outputs towards zero, and returns how far each parameter moved.
fn change_in_ten_steps(
    engine: Engine,
    shape: &Mlp,
    state: &NetworkState,
    inputs: &[f32],
    optimizer: OptimizerSettings,
) -> Vec<f32> {
    let mut network = instantiate(shape, engine, state);
    for _ in 0..10 {
        let gradient = training_outputs(&mut network, Rows::of(inputs), inputs.len() / shape.inputs());
        step_with_gradient(&mut network, Rows::of(inputs), &gradient, optimizer);
    }
    network
        .state()
        .unwrap()
        .parameters
        .iter()
        .zip(&state.parameters)
        .map(|(after, before)| after - before)
        .collect()
}

fn reference(optimizer: Optimizer, start: &[f32]) -> (Tensor, tch::nn::Optimizer) {
    let mut store = VarStore::new(Device::Cpu);
    store.set_kind(Kind::Double);
    let parameters = store.root().var_copy("parameters", &doubles(start));
    let built = match optimizer {
        Optimizer::Adam => Adam::default().eps(DEFAULT_EPSILON).build(&store, LEARNING_RATE.into()),
        Optimizer::Rmsprop => {
            RmsProp { eps: DEFAULT_EPSILON, ..RmsProp::default() }.build(&store, RMSPROP_RATE.into())
        }
    };
    (parameters, built.unwrap())
}

#[test]
fn ten_steps_are_those_of_tchs_optimizers_and_of_the_portable_kernels() {
    let mut rng = Pcg64::seed_from_u64(2);
    let rmsprop =
        OptimizerSettings { optimizer: Optimizer::Rmsprop, ..OptimizerSettings::adam(RMSPROP_RATE, 0.5) };
    let optimizers =
        [OptimizerSettings::adam(LEARNING_RATE, 0.5), OptimizerSettings::adam(LEARNING_RATE, 1e9), rmsprop];
    for ((shape, batch), settings) in
        cases().flat_map(|case| optimizers.map(|settings| (case.clone(), settings)))
    {
        let state = random_state(&shape, &mut rng);
        let inputs = random(batch * shape.inputs(), &mut rng);
        let (parameters, mut optimizer) = reference(settings.optimizer, &state.parameters);
        for _ in 0..10 {
            let loss = outputs_of(&shape, &parameters, &doubles(&inputs)).square().sum(Kind::Double) / 2.0;
            optimizer.backward_step_clip_norm(&loss, settings.max_norm.into());
        }
        let change = |engine| change_in_ten_steps(engine, &shape, &state, &inputs, settings);
        let portable = doubles(&change(Engine::Native(InstructionSet::Portable)));
        for engine in engines() {
            let case = format!("{:?} {:?} with {engine}", shape.widths, shape.activation);
            assert_close(&change(engine), &(&parameters - doubles(&state.parameters)), &case);
            assert_close(&change(engine), &portable, &case);
        }
    }
}

#[test]
fn a_scalar_takes_the_steps_of_tchs_adam() {
    let mut scalar = Scalar::new(0.05);
    let (parameter, mut optimizer) = reference(Optimizer::Adam, &[0.05]);
    for _ in 0..10 {
        scalar.optimizer_step(2.0 * scalar.value, OptimizerSettings::adam(LEARNING_RATE, f32::INFINITY));
        optimizer.backward_step(&parameter.square().sum(Kind::Double));
    }
    assert_close(&[scalar.value], &parameter, "a scalar");
}

#[test]
fn a_soft_update_moves_the_target_part_of_the_way() {
    let mut rng = Pcg64::seed_from_u64(3);
    let (shape, _) = cases().nth(2).unwrap();
    let [target, online] = [(); 2].map(|()| random_state(&shape, &mut rng));
    let expected = doubles(&target.parameters) * 0.75 + doubles(&online.parameters) * 0.25;
    for engine in engines() {
        let mut network = instantiate(&shape, engine, &target);
        network.soft_update(&instantiate(&shape, engine, &online), 0.25).unwrap();
        assert_close(&network.state().unwrap().parameters, &expected, &engine.to_string());
    }
}

#[test]
fn a_native_row_does_not_depend_on_its_batch() {
    let mut rng = Pcg64::seed_from_u64(4);
    for ((shape, batch), set) in
        cases().flat_map(|case| InstructionSet::available().map(move |set| (case.clone(), set)))
    {
        let network = instantiate(&shape, Engine::Native(set), &random_state(&shape, &mut rng));
        let inputs = random(batch * shape.inputs(), &mut rng);
        let [mut together, mut alone] = [(); 2].map(|()| vec![0.0; batch * shape.outputs()]);
        network.infer(Rows::of(&inputs), &mut together).unwrap();
        for (inputs, outputs) in inputs.chunks(shape.inputs()).zip(alone.chunks_mut(shape.outputs())) {
            network.infer(Rows::of(inputs), outputs).unwrap();
        }
        assert_eq!(together, alone);
    }
}

#[test]
fn a_native_step_allocates_nothing() {
    let mut rng = Pcg64::seed_from_u64(5);
    for (shape, batch) in cases() {
        let engine = Engine::Native(InstructionSet::fastest());
        let state = random_state(&shape, &mut rng);
        let [mut network, mut target] = [(); 2].map(|()| instantiate(&shape, engine, &state));
        let [inputs, mut outputs] =
            [shape.inputs(), shape.outputs()].map(|width| random(batch * width, &mut rng));
        let mut step = || {
            network.infer(Rows::of(&inputs), &mut outputs).unwrap();
            network.forward(Rows::of(&inputs)).unwrap();
            network.input_gradient(&outputs, 0..1).unwrap();
            network.forward(Rows::of(&inputs)).unwrap();
            network.optimizer_step(&outputs, OptimizerSettings::adam(LEARNING_RATE, 0.5)).unwrap();
            target.soft_update(&network, 0.1).unwrap();
        };
        assert!(allocation_counter::measure(&mut step).count_total > 0, "the first step grows the buffers");
        assert_eq!(allocation_counter::measure(step).count_total, 0);
    }
}

#[test]
fn on_the_cpu_auto_goes_by_the_size_of_the_network() {
    for (width, name) in [(64, "native"), (1024, "torch")] {
        let parameters = Mlp::plain(&[8, width, width, 4], Relu).parameters();
        assert_eq!(
            EngineRequest { engine: EngineChoice::Auto, device: DeviceChoice::Cpu }
                .choose(Work { parameters, batch_size: 1 << 20 }, &policy_toolchain::Silent)
                .unwrap()
                .name(),
            name
        );
    }
}

#[test]
fn a_large_batch_gives_the_same_bits_on_any_number_of_threads() {
    let mut rng = Pcg64::seed_from_u64(4);
    for (widths, activation, layer_norm) in [([9, 150, 130, 3], Tanh, false), ([2, 170, 133, 7], Silu, true)]
    {
        let shape = Mlp { layer_norm, constants: 2, ..Mlp::plain(&widths, activation) };
        let state = random_state(&shape, &mut rng);
        let [inputs, grads] =
            [shape.inputs(), shape.outputs()].map(|width| random(SHARDED_BATCH * width, &mut rng));
        let learn = || {
            let mut network = instantiate(&shape, Engine::Native(InstructionSet::fastest()), &state);
            let mut seen = vec![0.0; grads.len()];
            for _ in 0..3 {
                seen.extend(network.forward(Rows::of(&inputs)).unwrap());
                seen.push(
                    network.optimizer_step(&grads, OptimizerSettings::adam(LEARNING_RATE, 0.5)).unwrap(),
                );
            }
            network.infer(Rows::of(&inputs), &mut seen[..grads.len()]).unwrap();
            network.forward(Rows::of(&inputs)).unwrap();
            seen.extend(network.input_gradient(&grads, 1..2).unwrap());
            seen.extend(network.state().unwrap().parameters);
            seen
        };
        let [one, two, five] = [1, 2, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(learn)
        });
        assert!(one == two && one == five, "{widths:?}");
    }
}

#[test]
fn the_torch_engine_sums_many_shards_to_the_same_bits_on_any_number_of_threads() {
    let mut rng = Pcg64::seed_from_u64(4);
    let shape = Mlp::plain(&[3, 2048, 2], Tanh);
    let state = random_state(&shape, &mut rng);
    // This makes 40 shards, and so several for each gradient that is kept.
    let [inputs, grads] = [3, 2].map(|width| random(5000 * width, &mut rng));
    let moment = |engine| {
        let mut network = instantiate(&shape, engine, &state);
        step_with_gradient(
            &mut network,
            Rows::of(&inputs),
            &grads,
            OptimizerSettings::adam(LEARNING_RATE, 0.5),
        );
        network.state().unwrap().moments[0].clone()
    };
    let [one, two, five] = [1, 2, 5].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| moment(Engine::Torch(Device::Cpu)))
    });
    assert!(one == two && one == five);
    assert_close(&one, &doubles(&moment(Engine::Native(InstructionSet::fastest()))), "the gradient");
}
