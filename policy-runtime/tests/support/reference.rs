//! docs/format.md's arithmetic in 128 bits, where nothing can overflow.

use policy_runtime::internal::{Operation, Scale, Width};

pub fn act(operations: &[Operation], observation: &[i32]) -> Vec<i32> {
    let mut values: Vec<i128> = observation.iter().map(|&value| value.into()).collect();
    let mut action = Vec::new();
    for operation in operations {
        match operation {
            Operation::Input(scalings) => {
                for (value, scaling) in values.iter_mut().zip(scalings) {
                    let (low, high) = (i128::from(scaling.low), i128::from(scaling.high));
                    let centred = (*value).clamp(low, high) - low.div_euclid(2) - high.div_euclid(2);
                    *value = scaled(centred * (1 << scaling.lift), scaling.scale);
                }
            }
            Operation::Dense { width, rows, relu } => {
                let outputs = rows.iter().map(|row| {
                    let products: i128 = row
                        .weights
                        .iter()
                        .zip(&values)
                        .map(|(&weight, value)| i128::from(weight) * value)
                        .sum();
                    let sum = i128::from(row.bias)
                        + products.div_euclid(if *width == Width::Int8 { 1 } else { 256 });
                    scaled(sum, row.scale).max(if *relu { 0 } else { i128::MIN })
                });
                values = outputs.collect();
            }
            Operation::Table(ends) => {
                let segment = 65536 / (ends.len() as i128 - 1);
                for value in &mut values {
                    let (index, along) = (((*value + 32768) / segment) as usize, (*value + 32768) % segment);
                    let (start, end) = (i128::from(ends[index]), i128::from(ends[index + 1]));
                    *value = start + ((end - start) * along + segment / 2).div_euclid(segment);
                }
            }
            Operation::Noise(_) => {}
            Operation::Streams(_) => panic!("the reference keeps nothing from one call to the next"),
            Operation::Argmax { choices, .. } => {
                let logits: Vec<i128> = values.drain(..choices).collect();
                action
                    .push(logits.iter().position(|logit| Some(logit) == logits.iter().max()).unwrap() as i32);
            }
            Operation::Output(scalings) => {
                for (value, scaling) in values.drain(..scalings.len()).zip(scalings) {
                    let change = (value * i128::from(scaling.multiplier)).div_euclid(1 << scaling.shift);
                    action.push(
                        (i128::from(scaling.offset) + change).clamp(scaling.low.into(), scaling.high.into())
                            as i32,
                    );
                }
            }
        }
    }
    action
}

fn scaled(value: i128, scale: Scale) -> i128 {
    let word: u32 = bytemuck::cast(scale);
    (value * i128::from(word >> 16)).div_euclid(1 << (16 + (word & 0xff))).clamp(-32768, 32767)
}
