//! Whatever the loader accepts must act without a panic, an overflow or a stray access.

#![no_main]

use libfuzzer_sys::fuzz_target;
use policy_runtime::internal::{Model, Quad, seal, words};
use policy_runtime::{ActOptions, Error, Sampler};

/// Larger buffers only slow the search.
const MOST_VALUES: usize = 1 << 16;

fuzz_target!(|bytes: &[u8]| {
    let mut file = words(bytes);
    let file = &mut bytemuck::cast_slice_mut(&mut file)[..bytes.len()];
    // With its length and CRC repaired, a mutation reaches the checks behind them.
    if file.len() >= 16 {
        seal(file);
    }
    let Ok(model) = Model::load(file) else { return };
    let choices: usize =
        model.interface.actions().map(|field| field.count as usize * field.choices as usize).sum();
    if [model.inputs(), model.outputs(), model.scratch_quads(), choices]
        .iter()
        .any(|&count| count > MOST_VALUES)
    {
        return;
    }
    // So do windows that cover a large picture from each of its pixels.
    if model.layers().iter().any(|layer| u64::from(layer.inputs) * u64::from(layer.outputs) > 1 << 24) {
        return;
    }
    assert!(model.interface.period().as_secs() < 1 << 33);

    let (mut action, mut scratch) = (vec![0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
    assert!(matches!(model.self_test(&mut action, &mut scratch), Ok(()) | Err(Error::SelfTest(_))));
    let tail = bytes.as_rchunks().1.iter().rev().map(|&word| i32::from_le_bytes(word));
    let varied: Vec<i32> = tail.cycle().take(model.inputs()).collect();
    for observation in [&vec![i32::MIN; model.inputs()], &vec![i32::MAX; model.inputs()], &varied] {
        model.act(observation, &mut action, &mut scratch, ActOptions::new()).unwrap();
    }

    let frame: Vec<u8> = varied.iter().map(|&value| value as u8).collect();
    model.act(&frame, &mut action, &mut scratch, ActOptions::new()).unwrap();

    let floats: Vec<f32> = varied.iter().map(|&bits| f32::from_bits(bits as u32)).collect();
    let mask: Vec<bool> = bytes.iter().cycle().take(choices).map(|byte| byte % 4 != 1).collect();
    let mut sampler = Sampler::new(model.crc.into());
    let options = ActOptions::new().mask(&mask).sample(&mut sampler);
    let result = model.act(&floats, &mut vec![0.0; model.outputs()], &mut scratch, options);
    assert!(matches!(result, Ok(_) | Err(Error::NotFinite(_) | Error::NothingAllowed)));
});
