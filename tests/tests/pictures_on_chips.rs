//! Convolutional policies, masks and drawn actions under QEMU.

use end_to_end::pictures::{self, Sketch, Spot, spec};
use end_to_end::{Workshop, built, chip};
use policy_toolchain::internal::{Agent, BOARDS, Device, HostAgent, PolicyFile, fold_adapter, play};
use policy_toolchain::{Activation, FloatPolicy, Head, Weights};
use simulator::internal::{Adapter, Remembering, Setup};
use simulator::{Image, Spec};

fn sketch(spec: Spec) -> Sketch {
    Sketch::new(spec, Head::Argmax, Activation::Relu)
}

fn load(policy: &FloatPolicy, weights: Weights) -> PolicyFile {
    let workshop = Workshop::default();
    workshop.write("net.policy", pictures::file(policy, weights));
    PolicyFile::read(&workshop.path("net.policy")).unwrap()
}

fn boot(core: &str, file: &PolicyFile) -> Result<Device, String> {
    let (board, image) =
        (BOARDS.iter().find(|board| board.core == core).unwrap(), built(&format!("firmware/{core}.elf")));
    Device::emulate(board, Some(&image), Some(file), false).map_err(|error| error.to_string())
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
    let history = Remembering { observations: 2, actions: 0, pads_with_zeros: false };
    let adapter = Adapter::new(spec(Image::new(8, 8, 1), &[4, 11]).masked()).remembering(history).unwrap();
    let policy = fold_adapter(sketch(adapter.spec()).impala(&[4], 16).policy(), &adapter, &Setup::default());
    for weights in [Weights::Int8, Weights::Int16] {
        assert_plays_as_the_host(
            &policy,
            weights,
            &BOARDS.iter().map(|board| board.core).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn observations_masks_and_actions_that_need_several_messages_arrive_whole() {
    let grid = spec(Image::new(12, 12, 9), &[6, 4, 49].repeat(144)).masked();
    let policy = sketch(grid).gridnet(&[8, 12], 59).policy();
    assert_plays_as_the_host(&policy, Weights::Int8, &["cortex-m4", "cortex-m7", "riscv32"]);

    // Values that are not bytes go as floats.
    let file = load(&policy, Weights::Int8);
    let observation: Vec<f32> = (0..12 * 12 * 9).map(|index| (index * 37 % 300) as f32 - 20.25).collect();
    let mut actions = [[0.0; 3 * 144]; 2];
    HostAgent::new(file.model()).act(&observation, None, &mut actions[0]).unwrap();
    let mut device = boot("cortex-m3", &file).unwrap();
    device.act(&observation, None, &mut actions[1]).unwrap();
    assert_eq!(actions[0], actions[1]);

    let error = device.act(&observation, Some(&[false; 59 * 144]), &mut actions[1]).unwrap_err();
    assert!(error.to_string().contains("forbids every choice"), "{error}");
    assert!(boot("cortex-m0", &file).err().unwrap().contains("bytes of scratch"));
}

#[test]
fn a_small_convolutional_policy_takes_at_most_two_instructions_for_each_product() {
    let workshop = Workshop::default();
    for (network, sketch) in
        chip::convolutional_networks().into_iter().filter(|(_, sketch)| sketch.products < 1 << 20)
    {
        // With 8 filters of 3x3 at full size, a window has few products to pay for gathering it.
        let (products, most) =
            (sketch.products as f64, if network.starts_with("16x16") { 2.25 } else { 2.0 });
        workshop.write("net.policy", pictures::file(&sketch.policy(), Weights::Int8));
        for core in ["cortex-m4", "cortex-m7"] {
            let cost = workshop.json(&format!("policy bench net.policy --on qemu:{core}"));
            // No instruction does more than two multiplications.
            let instructions = cost["max_instructions"].as_f64().unwrap();
            assert!(
                (products / 2.0..=most * products).contains(&instructions),
                "{network}, {products}, {core}: {cost}"
            );
        }
    }
}
