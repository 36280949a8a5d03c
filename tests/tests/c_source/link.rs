//! Tests the link that comes with exported source.

use std::fs::File;
use std::process::Command;

use end_to_end::cost::load;
use end_to_end::source::Platform;
use end_to_end::{Workshop, built, networks, repository, succeed, support};
use policy_runtime::internal::{Frame, Receiver, Reply, Request};
use policy_runtime::{Error, UpdateError};
use policy_toolchain::internal::{Agent, DEFAULT_CHIP, Device, HostAgent};
use policy_toolchain::{Activation, Head, Weights};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::Field;

#[test]
fn long_observations_long_actions_masks_and_draws_cross_the_link() {
    let actions = (0..300).map(|index| Field::discrete(&format!("choice {index}"), 30)).collect();
    let wide = networks::network(networks::spec(1100, actions), &[4], Activation::Relu, Head::Argmax);
    let remembering = support::any_blueprint(7, 2).encode().unwrap();
    for bytes in [networks::file(&wide, Weights::Int8), support::bytes(&remembering).into()] {
        let (workshop, file, mut rng) = (Workshop::default(), load(&bytes), Pcg64::seed_from_u64(0));
        workshop.write("model.policy", bytes);
        let mut make = workshop.tool("make RUN=. -f");
        succeed(make.arg(repository("examples/balancer/Makefile")).env("TOOLKIT", built("")));
        let mut device = Device::emulate(DEFAULT_CHIP, &workshop.path("robot.elf"), None, &[]).unwrap();
        let model = file.model();
        for (samples, mut host) in [(false, HostAgent::new(model)), (true, HostAgent::sampling(model))] {
            device.samples = samples;
            device.reset(u64::MAX - 1).and(host.reset(u64::MAX - 1)).unwrap();
            for step in 0..4 {
                // Whole numbers cross as bytes.
                let value = |_| {
                    if step % 2 == 0 { rng.random_range(-1.0..1.0) } else { rng.random_range(0..3) as f32 }
                };
                let observation: Vec<f32> = (0..model.inputs()).map(value).collect();
                let mask: Vec<bool> =
                    (0..model.mask_length()).map(|index| index % 2 == 0 || rng.random()).collect();
                let [on_device, on_host] = [&mut device as &mut dyn Agent, &mut host].map(|agent| {
                    let mut action = vec![0.0; model.outputs()];
                    agent
                        .act(&observation, (step >= 2).then_some(&mask), &mut action)
                        .map(|()| action)
                        .unwrap()
                });
                assert_eq!(on_device, on_host, "step {step}");
            }
        }
    }
}

/// Returns the replies of the lander's link to these bytes, under both sanitizers.
fn replies_to(bytes: &[u8]) -> Vec<(u32, Reply)> {
    let (workshop, [gcc, ..]) = (Workshop::default(), Platform::hosts());
    workshop.run("policy export lander.policy --source --name net -o net");
    workshop.write("requests", bytes);
    let link = workshop.path("net/examples/Link");
    let sources =
        [workshop.path("net/src/net.c"), link.join("net_link.c"), repository("tests/c/link_on_host.c")];
    let mut program = Command::new(gcc.build(&workshop, &sources, &format!("-O1 -I{}", link.display())));
    program.stdin(File::open(workshop.path("requests")).unwrap()).env("ASAN_OPTIONS", "detect_leaks=0");
    let mut receiver = Receiver::default();
    succeed(&mut program).stdout.into_iter().filter_map(|byte| receiver.push(byte)).collect()
}

#[test]
fn a_request_that_cannot_be_met_is_answered_with_its_cause() {
    let act = |values: &[f32]| Request::Act(values.try_into().unwrap());
    let mut damaged = Frame::new(3, &Request::Reset).bytes().to_vec();
    damaged[2] ^= 0x40;
    let requests = [
        (0, act(&[0.0, 1e9, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0])),
        (1, Request::Saturations),
        // This repeats a number, so it gets the earlier reply.
        (1, Request::Reset),
        (2, act(&[0.0, 0.0, f32::INFINITY, 0.0, 0.0, 0.0, 0.0, 0.0])),
        (4, Request::Decide { is_masked: true }),
        (5, Request::Allow(0, [0, 0].into())),
        (6, Request::Bench(8)),
        (7, Request::Erase),
        (8, act(&[0.0; 7])),
    ];
    let mut bytes = damaged;
    for (sequence, request) in requests {
        if sequence == 4 {
            bytes.extend(Frame::new(3, &Request::ObserveBytes(2, [1].into())).bytes());
        }
        bytes.extend(Frame::new(sequence, &request).bytes());
    }
    let replies: Vec<Reply> = replies_to(&bytes).into_iter().map(|(_, reply)| reply).collect();
    let failed = |error: Error| Reply::Failed(error.into());
    let expected = [
        Reply::Count(1),
        Reply::Count(1),
        failed(Error::NotFinite(2)),
        Reply::Done,
        failed(Error::NothingAllowed),
        failed(Error::MaskLength(4)),
        failed(Error::SelfTest(8)),
        Reply::Failed(UpdateError::CompiledIn),
    ];
    assert!(matches!(replies[0], Reply::Action(_)) && replies[1..9] == expected, "{replies:?}");
    assert!(matches!(
        replies[9..],
        [Reply::Failed(UpdateError::Policy(Error::Shape { inputs: 8, outputs: 1, .. }))]
    ));
}

#[test]
fn any_message_with_a_valid_crc_gets_a_reply_and_stays_in_bounds() {
    let (mut rng, mut bytes) = (Pcg64::seed_from_u64(0), Vec::new());
    for sequence in 0..20_000 {
        let mut number = || [0, 1, 7, 8, 9, u32::MAX, u32::MAX - 7, rng.random()][rng.random_range(0..8)];
        let numbers = [number(), number(), number()];
        let message = (rng.random_range(0..18u8), numbers, rng.random::<[u8; 16]>());
        bytes.extend(Frame::new(sequence, &message).bytes());
        bytes.extend((0..rng.random_range(0..200)).map(|_| rng.random::<u8>()));
    }
    assert!(replies_to(&bytes).into_iter().map(|(sequence, _)| sequence).eq(0..20_000));
}
