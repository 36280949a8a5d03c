//! Test helpers that compute reference answers with tch's autograd.

use std::any::Any;
use std::sync::Arc;

use policy_toolchain::Silent;
use rand_pcg::Pcg64;
use tch::{Kind, Tensor};

use super::torch::transfer::{download, upload};
use super::torch::{Loss, row_sums};
use super::{
    DeviceChoice, Engine, EngineChoice, EngineRequest, HiddenActivation, Init, Mlp, Model, Module,
    NetworkState, OptimizerSettings, Rows, Work,
};

const RELATIVE_TOLERANCE: f64 = 1e-4;

pub(crate) fn doubles(values: &[f32]) -> Tensor {
    Tensor::from_slice(values).to_kind(Kind::Double)
}

pub(crate) fn activated(activation: HiddenActivation, values: Tensor) -> Tensor {
    match activation {
        HiddenActivation::Relu => values.relu(),
        HiddenActivation::Tanh => values.tanh(),
        HiddenActivation::LeakyRelu => values.relu() - (-&values).relu() * 0.2,
        HiddenActivation::Elu => values.relu() + values.clamp_max(0.0).expm1(),
        HiddenActivation::Silu => &values * values.sigmoid(),
    }
}

/// Returns each row less its mean, and divided by its standard deviation.
pub(crate) fn standardized(rows: &Tensor) -> Tensor {
    let centred = rows - rows.mean_dim(1, true, Kind::Double);
    &centred / (centred.square().mean_dim(1, true, Kind::Double) + 1e-5).sqrt()
}

/// Returns the model of a module, which must be of this type.
pub(crate) fn model_of<M: Model>(module: &Module) -> &M {
    (module.model() as &dyn Any).downcast_ref().expect("the model is of another type")
}

/// Computes a network in the plainest way, with a row of outputs for each sample.
pub(crate) fn outputs_of(shape: &Mlp, parameters: &Tensor, inputs: &Tensor) -> Tensor {
    let part = |start: usize, length: usize| parameters.narrow(0, start as i64, length as i64);
    let mut values = inputs.reshape([-1, shape.inputs() as i64]);
    let mut features = values.shallow_clone();
    for layer in shape.layers() {
        features = values.detach();
        let weights = part(layer.weights.start, layer.weights.len());
        values = if layer.is_norm {
            standardized(&values) * weights
        } else {
            values.matmul(&weights.view([layer.outputs as i64, -1]).tr())
        };
        values += part(layer.biases.start, layer.outputs);
        if !layer.is_last && (layer.is_norm || !shape.layer_norm) {
            values = activated(shape.activation, values);
        }
    }
    let constants = part(shape.parameters() - shape.constants, shape.constants);
    Tensor::hstack(&[
        &values,
        &features.narrow(1, 0, shape.features() as i64),
        &constants.expand([values.size()[0], -1], false),
    ])
}

/// Asserts that the norm of the error is small relative to the norm of the expected values.
#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &Tensor, case: &str) {
    assert_eq!(found.len(), expected.numel(), "{case}");
    let [error, size] = [doubles(found) - expected.reshape(-1), expected.shallow_clone()]
        .map(|values| values.norm().double_value(&[]));
    assert!(error <= RELATIVE_TOLERANCE * size, "{case}: an error of {error:e} in {size:e}");
}

pub(crate) fn both_engines() -> [Engine; 2] {
    [EngineChoice::Native, EngineChoice::Torch].map(|engine| {
        EngineRequest { engine, device: DeviceChoice::Cpu }.choose(Work::default(), &Silent).unwrap()
    })
}

/// Returns a copy of the network's parameters that autograd tracks.
pub(crate) fn traced(network: &Module) -> Tensor {
    doubles(&network.state().unwrap().parameters).set_requires_grad(true)
}

/// Asserts that the network has taken one step on this loss. Adam's first moment is then a tenth of the gradient.
#[track_caller]
pub(crate) fn assert_stepped_on(network: &Module, loss: &Tensor, parameters: &Tensor, case: &str) {
    let gradient = Tensor::run_backward(&[loss], &[parameters], true, false).remove(0);
    assert_close(&network.state().unwrap().moments[0], &(gradient * 0.1), case);
}

/// Gives a network new random parameters, with an output gain of 1.
pub(crate) fn reinitialize(network: &mut Module, rng: &mut Pcg64) {
    let parameters = network.model().initial_parameters(Init::VALUE, rng);
    network.set_state(&NetworkState::untrained(parameters)).unwrap();
}

pub(crate) fn instantiate(model: &(impl Model + Clone), engine: Engine, state: &NetworkState) -> Module {
    Module::with_state(Arc::new(model.clone()), engine, state).unwrap()
}

/// Returns the outputs for `count` rows as training sees them, along any sequences.
pub(crate) fn training_outputs(network: &mut Module, rows: Rows, count: usize) -> Vec<f32> {
    if network.engine().is_native() {
        return network.forward(rows).unwrap().into();
    }
    download(&network.torch().infer(&network.torch().upload(rows, count).unwrap()).unwrap()).unwrap()
}

/// Takes one step on a loss that has this gradient at the outputs, and returns the norm of the parameters' gradient.
pub(crate) fn step_with_gradient(
    network: &mut Module,
    rows: Rows,
    gradient: &[f32],
    optimizer: OptimizerSettings,
) -> f32 {
    if network.engine().is_native() {
        network.forward(rows).unwrap();
        return network.optimizer_step(gradient, optimizer).unwrap();
    }
    let width = network.model().outputs();
    let count = gradient.len() / width;
    let network = network.torch_mut();
    let inputs = network.upload(rows, count).unwrap();
    let weights = upload(gradient, &[count, width], network.device()).unwrap() * count as f64;
    let stepped = network.step(&inputs, [&weights], optimizer, |outputs, _, [weights]| {
        row_sums(&(outputs * weights)).map(Loss::reported)
    });
    download(&stepped.unwrap().norm).unwrap()[0]
}
