//! Tests `--on serial:` against QEMU's UART, through a pseudo-terminal that can be made noisy.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use end_to_end::{Workshop, chip, networks};
use policy_toolchain::Weights;
use rand::{RngExt, SeedableRng};
use serialport::{SerialPort, TTYPort};
use simulator::Spec;

const PATIENCE: Duration = Duration::from_secs(60);

/// This emulated board stays powered from one command to the next.
struct Powered {
    qemu: Child,
    port: String,
    /// QEMU polls only once a second for a terminal that nobody has open.
    _held_open: std::fs::File,
}

impl Powered {
    fn up(core: &str) -> Self {
        let mut qemu = chip::qemu(core, "").args(["-serial", "pty"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut announcement = String::new();
        BufReader::new(qemu.stdout.as_mut().unwrap()).read_line(&mut announcement).unwrap();
        let port =
            announcement.split(' ').find(|word| word.starts_with("/dev/")).expect(&announcement).to_owned();
        Self { qemu, _held_open: std::fs::File::open(&port).unwrap(), port }
    }
}

impl Drop for Powered {
    fn drop(&mut self) {
        self.qemu.kill().and_then(|()| self.qemu.wait()).unwrap();
    }
}

/// Passes bytes on until either end closes, and now and then flips, drops or adds some.
fn garble(mut from: TTYPort, mut to: TTYPort, seed: u64, faults: Arc<AtomicUsize>) {
    let (mut rng, mut buffer) = (rand_pcg::Pcg64::seed_from_u64(seed), [0; 512]);
    from.set_timeout(PATIENCE).unwrap();
    std::thread::spawn(move || -> std::io::Result<()> {
        loop {
            let count = match from.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => 0,
                result => result?,
            };
            let mut passed = Vec::new();
            for &byte in &buffer[..count] {
                let fate = rng.random_range(0..4000);
                faults.fetch_add((fate < 3).into(), Relaxed);
                match fate {
                    0 => {}
                    1 => passed.push(byte ^ (1 << rng.random_range(0..8))),
                    2 => passed.extend((0..40).map(|_| rng.random::<u8>()).chain([byte])),
                    _ => passed.push(byte),
                }
            }
            to.write_all(&passed)?;
        }
    });
}

/// Returns a workshop with `other.policy`, a small network whose interface is the lander's after `change`.
fn with_other_policy(change: impl FnOnce(&mut Spec)) -> Workshop {
    let (workshop, mut spec) = (Workshop::default(), simulator::make("LunarLander-v2").unwrap().spec());
    change(&mut spec);
    workshop.write("other.policy", networks::relu_policy(spec, &[20, 12], Weights::Int8));
    workshop
}

#[test]
fn noise_on_the_line_changes_no_result() {
    let (workshop, board) = (with_other_policy(|_| {}), Powered::up("cortex-m4"));
    let device = serialport::new(&board.port, 115_200).timeout(PATIENCE).open_native().unwrap();
    let (relay, host) = TTYPort::pair().unwrap();
    let faults = Arc::new(AtomicUsize::new(0));
    garble(device.try_clone_native().unwrap(), relay.try_clone_native().unwrap(), 1, faults.clone());
    garble(relay, device, 2, faults.clone());

    let noisy = format!("serial:{}", host.name().unwrap());
    let fly = |file, target| workshop.json(&format!("policy eval {file} --episodes 1 --on {target}"));
    assert_eq!(fly("lander.policy", &noisy[..]), fly("lander.policy", "host"));
    workshop.run(&format!("policy update other.policy --on {noisy}"));
    assert_eq!(fly("other.policy", &noisy), fly("other.policy", "host"));
    assert!(faults.load(Relaxed) >= 8, "the line must have been noisy");
}

#[test]
fn a_silent_device_times_out() {
    let (_unanswered, host) = TTYPort::pair().unwrap();
    let line = format!("policy eval lander.policy --on serial:{}", host.name().unwrap());
    Workshop::default().fails(&line, "timed out: the device has not answered for 10 s");
}

#[test]
fn bench_reads_the_boards_counter() {
    let board = Powered::up("cortex-m4");
    let cost = Workshop::default().json(&format!("policy bench lander.policy --on serial:{}", board.port));
    // QEMU has no cycle counter, so its firmware times with a timer and says so.
    assert!(cost["max_ticks"].as_u64().unwrap() > 0 && cost.get("instructions").is_none(), "{cost}");
}

#[test]
fn an_update_is_tried_then_reverted_or_confirmed() {
    let workshop = with_other_policy(|_| {});
    let [lander, other] = ["lander", "other"]
        .map(|file| workshop.json(&format!("policy inspect {file}.policy"))["crc"].clone());
    for core in ["cortex-m0", "cortex-m4", "cortex-m33", "cortex-m55", "riscv32"] {
        let board = Powered::up(core);
        let on = |line: &str| format!("policy {line} --on serial:{}", board.port);
        workshop.fails(&on("eval other.policy"), "send it with `policy update`");

        let tried = workshop.json(&on("update other.policy --trial"));
        assert_eq!(
            [&tried["previous_crc"], &tried["crc"], &tried["on_trial"]],
            [&lander, &other, &true.into()]
        );
        let notes = workshop.notes(&on("update lander.policy"));
        assert!(notes.contains("reverting") && !notes.contains("sending"), "{core}: {notes}");

        assert_eq!(workshop.json(&on("update other.policy"))["on_trial"], false);
        assert_eq!(
            workshop.json(&on("eval other.policy --episodes 1")),
            workshop.json("policy eval other.policy --episodes 1")
        );
    }
}

#[test]
fn a_policy_with_another_interface_is_refused_by_name() {
    let board = Powered::up("cortex-m4");
    let update = format!("policy update other.policy --on serial:{}", board.port);
    with_other_policy(|spec| spec.observations.swap(2, 3))
        .fails(&update, "has `vy` where the firmware expects `vx`");
    with_other_policy(|spec| spec.observations[4].unit = "degree".into())
        .fails(&update, "another unit for `angle`");
    Workshop::default().run(&format!("policy eval lander.policy --episodes 1 --on serial:{}", board.port));
}

#[test]
fn an_update_can_be_rehearsed_on_an_emulator() {
    let workshop = with_other_policy(|_| {});
    assert_eq!(
        workshop.json("policy update other.policy --on qemu:cortex-m3")["crc"],
        workshop.json("policy inspect other.policy")["crc"]
    );
}
