//! Tests convolutional policies, action masks and sampled actions under QEMU.

use end_to_end::pictures::{self, Sketch, Spot, spec};
use end_to_end::{chip, cost};
use policy_toolchain::internal::{Agent, CHIPS, Device, HostAgent, fold_adapter, play};
use policy_toolchain::{Activation, FloatPolicy, Head, PolicyFile, Weights};
use simulator::internal::{Adapter, HistoryConfig, Setup};
use simulator::{Image, Spec};

fn sketch(spec: Spec) -> Sketch {
    Sketch::new(spec, Head::Argmax, Activation::Relu)
}

fn load(policy: &FloatPolicy, weights: Weights) -> PolicyFile {
    cost::load(&pictures::file(policy, weights))
}

fn boot(core: &str, file: &PolicyFile) -> Result<Device, String> {
    chip::boot(core, Some(file), &[])
}

fn assert_plays_as_the_host(policy: &FloatPolicy, weights: Weights, cores: &[&str]) {
    let (file, mut env) = (load(policy, weights), Spot::make(policy.interface()).unwrap());
    let mut hash = |agent: &mut dyn Agent| play(env.as_mut(), agent, 7).unwrap().hash;
    let [drawn, best] = [HostAgent::sampling, HostAgent::new].map(|agent| hash(&mut agent(file.model())));
    assert_ne!(drawn, best);
    for core in cores {
        let mut device = boot(core, &file).unwrap();
        for (samples, expected) in [(true, drawn), (false, best)] {
            device.samples = samples;
            assert_eq!(hash(&mut device), expected, "{core}, sampling {samples}");
        }
    }
}

#[test]
fn every_core_plays_a_masked_policy_that_stacks_frames_as_the_host_does() {
    let history = HistoryConfig { observations: 2, actions: 0, pads_with_zeros: false };
    let adapter = Adapter::new(spec(Image::new(8, 8, 1), &[4, 11]).masked()).with_history(history).unwrap();
    let policy = fold_adapter(sketch(adapter.spec()).impala(&[4], 16).policy(), &adapter, &Setup::default());
    for weights in [Weights::Int8, Weights::Int16] {
        assert_plays_as_the_host(&policy, weights, &CHIPS.iter().map(|chip| chip.name).collect::<Vec<_>>());
    }
}

#[test]
fn observations_masks_and_actions_that_need_several_messages_arrive_whole() {
    let grid = spec(Image::new(12, 12, 9), &[6, 4, 49].repeat(144)).masked();
    let policy = sketch(grid).gridnet(&[8, 12], 59).policy();
    assert_plays_as_the_host(&policy, Weights::Int8, &["cortex-m4", "cortex-m7", "riscv32"]);

    // Values that are not bytes are sent as floats.
    let file = load(&policy, Weights::Int8);
    let observation: Vec<f32> = (0..12 * 12 * 9).map(|index| (index * 37 % 300) as f32 - 20.25).collect();
    let mut actions = [[0.0; 3 * 144]; 2];
    HostAgent::new(file.model()).act(&observation, None, &mut actions[0]).unwrap();
    let mut device = boot("cortex-m3", &file).unwrap();
    device.act(&observation, None, &mut actions[1]).unwrap();
    assert_eq!(actions[0], actions[1]);

    let error = device.act(&observation, Some(&[false; 59 * 144]), &mut actions[1]).unwrap_err();
    assert!(error.to_string().contains("forbids every choice"), "{error}");
}

#[test]
fn a_policy_that_needs_more_scratch_than_the_board_has_is_refused() {
    let policy =
        sketch(spec(Image::new(80, 80, 1), &[4])).convolution(64, [1, 1, 0]).max_pool([80, 80, 0]).dense(4);
    assert!(
        boot("cortex-m0", &load(&policy.policy(), Weights::Int8)).err().unwrap().contains("bytes of scratch")
    );
}
