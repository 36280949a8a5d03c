//! Field updates, on a model of NOR flash whose power can be cut.

#[path = "support/flash.rs"]
mod flash;
#[path = "support/memory_map.rs"]
mod memory_map;
mod support;

use flash::{Chip, Tear};
use policy_runtime::internal::{Blueprint, DenseRow, Field, Model, Operation, Scale, Width, seal};
use policy_runtime::{Error, Policy, SlotLayout, UpdateError, Updater};

type Robot = Policy<'static, 2, 1, 64>;

/// A policy with its own number of hidden units, and so its own CRC.
fn design(hidden: usize) -> Blueprint<'static> {
    let dense = |inputs: usize, outputs: usize| {
        let row = |row: usize| DenseRow {
            weights: (0..inputs).map(|column| (row * 7 + column) as i16 % 100).collect(),
            bias: 0,
            scale: Scale::new(20_000, 6),
        };
        Operation::Dense { width: Width::Int8, rows: (0..outputs).map(row).collect(), relu: true }
    };
    let mut blueprint = support::blueprint(vec![
        support::plain_inputs(2),
        dense(2, hidden),
        dense(hidden, 3),
        Operation::Argmax { choices: 3, logit_scale: 1.0 },
    ]);
    let sensor = Field { count: 1, ..blueprint.observations[0] };
    blueprint.observations =
        vec![Field { name: "pitch", unit: "rad", ..sensor }, Field { name: "roll", unit: "rad", ..sensor }];
    blueprint.test_observations = vec![vec![1000, 2000]];
    blueprint
}

fn file(blueprint: &Blueprint) -> &'static [u8] {
    support::bytes(blueprint.encode().unwrap().leak())
}

fn crc(file: &[u8]) -> u32 {
    Model::load(file).unwrap().crc
}

/// Powers the chip up. Only the policy's CRC is kept, so none outlives its slot.
fn boot(chip: &Chip) -> (u32, Updater<&Chip>) {
    // SAFETY: the chip's memory is at its address, and only the latest updater is used.
    let (policy, updater) =
        unsafe { Updater::boot(chip, chip.layout(), Robot::load(file(&design(4))).unwrap()) }.unwrap();
    (policy.crc(), updater)
}

fn send(updater: &mut Updater<&Chip>, file: &[u8]) -> Result<(), UpdateError> {
    while !updater.erase_next()? {}
    file.chunks(100).try_for_each(|part| updater.write(part))?;
    updater.finish(|received| received == file)
}

fn install(chip: &Chip, file: &[u8]) -> Result<(), UpdateError> {
    send(&mut boot(chip).1, file)?;
    boot(chip).1.confirm()
}

#[test]
fn a_confirmed_policy_with_other_hidden_sizes_stays() {
    let chip = Chip::default();
    for hidden in [8, 24, 5] {
        let (old, mut updater) = boot(&chip);
        let new = file(&design(hidden));
        send(&mut updater, new).unwrap();
        let (running, mut updater) = boot(&chip);
        assert!(running == crc(new) && running != old && updater.is_on_trial());
        assert_eq!(updater.erase_next(), Err(UpdateError::OnTrial));
        updater.confirm().unwrap();
        let (running, updater) = boot(&chip);
        assert!(running == crc(new) && !updater.is_on_trial());
    }
}

#[test]
fn an_unconfirmed_trial_reverts_for_good() {
    let chip = Chip::default();
    for (hidden, next) in [(8, 9), (10, 11)] {
        let (old, mut updater) = boot(&chip);
        send(&mut updater, file(&design(hidden))).unwrap();
        assert_ne!(boot(&chip).0, old);
        assert_eq!([boot(&chip).0, boot(&chip).0], [old; 2]);
        install(&chip, file(&design(next))).unwrap();
    }
}

/// Chips that have had no update, one, two, one followed by a reverted trial, and two of which the later has rotted.
fn chip_with_history(history: usize) -> Chip {
    let chip = Chip::default();
    for hidden in [&[][..], &[8], &[8, 12], &[8], &[8, 12]][history] {
        install(&chip, file(&design(*hidden))).unwrap();
    }
    if history == 3 {
        send(&mut boot(&chip).1, file(&design(16))).unwrap();
        boot(&chip);
    }
    if history == 4 {
        let latest = file(&design(12));
        chip.flip_bit(
            chip.contents().windows(latest.len()).position(|window| window == latest).unwrap() + 200,
        );
    }
    chip
}

#[test]
fn a_power_cut_at_any_write_or_erase_leaves_the_old_policy_or_the_new() {
    cut_the_power_everywhere(false);
}

#[test]
fn a_power_cut_causes_no_fault_on_flash_with_ecc() {
    cut_the_power_everywhere(true);
}

fn cut_the_power_everywhere(has_ecc: bool) {
    let (new, next) = (file(&design(20)), file(&design(6)));
    let mut cuts = 0;
    for history in 0..5 {
        for tear in Tear::ALL {
            for operations in 0.. {
                let chip = chip_with_history(history).with_ecc(has_ecc);
                let old = boot(&chip).0;
                chip.cut_power_after(operations, tear);
                let was_confirmed = install(&chip, new).is_ok();
                if !chip.restore_power() {
                    assert!(was_confirmed && boot(&chip).0 == crc(new));
                    break;
                }
                cuts += 1;

                let context = format!("history {history}, {tear:?} after {operations} operations");
                let (first, updater) = boot(&chip);
                assert!([old, crc(new)].contains(&first), "{context}");
                let settled = if updater.is_on_trial() { old } else { first };
                assert_eq!(boot(&chip).0, settled, "{context}");
                install(&chip, next).unwrap();
                assert_eq!(boot(&chip).0, crc(next), "{context}");
            }
        }
    }
    assert!(cuts > 500, "only {cuts} cuts");
}

#[test]
fn a_policy_that_does_not_suit_the_firmware_is_refused_by_name() {
    let changed = |change: fn(&mut Blueprint)| {
        let mut blueprint = design(8);
        change(&mut blueprint);
        file(&blueprint).to_vec()
    };
    let mut damaged = changed(|_| {});
    let test_observation = damaged.windows(4).position(|word| word == 1000i32.to_le_bytes()).unwrap();
    damaged[test_observation + 1] ^= 0x10;
    let mut miscomputing = damaged.clone();
    seal(&mut miscomputing);
    let cases = [
        (
            changed(|new| new.observations.reverse()),
            "the new policy has `roll` where the firmware expects `pitch`",
        ),
        (changed(|new| new.observations[1].unit = "deg"), "another unit for `roll`"),
        (changed(|new| new.observations[0].fraction_bits = 8), "another space or scale for `pitch`"),
        (changed(|new| new.period = std::time::Duration::from_millis(1)), "another control period"),
        (changed(|new| *new = design(32)), "needs 72 bytes of scratch"),
        (changed(|new| *new = design(200)), "room for only 1856 bytes"),
        (damaged, "CRC does not match"),
        (miscomputing, "self-test vector 0"),
        (changed(|_| {})[..300].to_vec(), "but has 300"),
    ];
    let chip = chip_with_history(1);
    let old = boot(&chip).0;
    for (new, cause) in cases {
        let error = send(&mut boot(&chip).1, &new).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(boot(&chip).0, old);
    }
}

#[test]
fn the_applications_check_can_refuse_a_sound_file() {
    let chip = Chip::default();
    let (old, mut updater) = boot(&chip);
    while !updater.erase_next().unwrap() {}
    updater.write(file(&design(8))).unwrap();
    assert_eq!(updater.finish(|_| false), Err(UpdateError::Signature));
    assert_eq!(updater.finish(|_| true), Err(UpdateError::NotErased));
    assert_eq!(boot(&chip).0, old);
}

#[test]
fn only_erase_next_erases_and_one_sector_at_a_time() {
    let chip = Chip::default();
    let (_, mut updater) = boot(&chip);
    assert_eq!(updater.write(b"PLCY"), Err(UpdateError::NotErased));
    assert_eq!(
        [(); 5].map(|()| (updater.erase_next().unwrap(), chip.erases())),
        [(false, 1), (false, 2), (false, 3), (true, 4), (true, 4)]
    );
    assert_eq!(updater.finish(|_| true), Err(Error::NotAPolicy.into()));
    assert_eq!(chip.erases(), 4);
}

#[test]
fn a_file_that_waits_for_its_trial_is_not_erased() {
    let (chip, new) = (Chip::default(), file(&design(8)));
    let (_, mut updater) = boot(&chip);
    send(&mut updater, new).unwrap();
    assert_eq!(updater.erase_next(), Err(UpdateError::Waiting));
    let (running, mut updater) = boot(&chip);
    assert_eq!((running, updater.write(new)), (crc(new), Err(UpdateError::OnTrial)));
}

#[test]
fn a_second_try_to_confirm_writes_no_byte_twice() {
    for (tear, is_kept) in [(Tear::Nothing, true), (Tear::Start(1), false), (Tear::Everything, true)] {
        let (chip, new) = (Chip::default(), file(&design(8)));
        send(&mut boot(&chip).1, new).unwrap();
        let (_, mut updater) = boot(&chip);
        chip.cut_power_after(0, tear);
        assert!(updater.confirm().is_err() && chip.restore_power());
        assert_eq!((updater.confirm().is_ok(), boot(&chip).0 == crc(new)), (is_kept, is_kept), "{tear:?}");
    }
}

#[test]
fn a_mark_that_cannot_be_read_is_torn_however_right_its_bytes_are() {
    for (has_ecc, is_kept) in [(false, true), (true, false)] {
        let (chip, new) = (Chip::default().with_ecc(has_ecc), file(&design(8)));
        send(&mut boot(&chip).1, new).unwrap();
        let (_, mut updater) = boot(&chip);
        chip.cut_power_after(0, Tear::Start(16));
        assert!(updater.confirm().is_err() && chip.restore_power());
        assert_eq!((updater.confirm().is_ok(), boot(&chip).0 == crc(new)), (is_kept, is_kept));
    }
}

#[test]
fn a_policy_that_rots_in_flash_gives_way_to_the_one_before() {
    assert_eq!(boot(&chip_with_history(2)).0, crc(file(&design(12))));
    assert_eq!(boot(&chip_with_history(4)).0, crc(file(&design(8))));
}

#[test]
fn slots_written_in_version_1_boot() {
    let chip = Chip::holding(include_bytes!("golden/slots-version-1.bin"));
    let (running, updater) = boot(&chip);
    assert!(running == crc(file(&design(8))) && !updater.is_on_trial());
}

#[test]
fn a_wrong_layout_is_refused() {
    let chip = Chip::default();
    for slots in [[0..1024, 512..1536], [0..1000, 1024..2048], [0..0, 512..1024], [0..1024, 4096..1 << 20]] {
        // SAFETY: these layouts are refused before anything is read.
        let booted = unsafe {
            Updater::boot(&chip, SlotLayout::new(0, slots), Robot::load(file(&design(4))).unwrap())
        };
        assert_eq!(booted.err(), Some(UpdateError::Layout));
    }
}
