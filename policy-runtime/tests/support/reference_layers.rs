//! docs/reference/format.md's arithmetic for the layers that are tested from the words of their parameters.

use policy_runtime::internal::{ConvGeometry, Encoded};

use super::reference::{positions, times_scale, window};

/// Returns the layer's result. `first` is the observation if it has no operand.
pub fn run(layer: &Encoded, first: Vec<i128>, second: Option<&[i128]>) -> Vec<i128> {
    let Encoded { kind, option, parameters, .. } = layer;
    match bytemuck::cast_slice(kind) {
        b"affine\0\0" => affine(parameters, &first),
        b"multiply" => multiply(parameters, &first, second.unwrap()),
        b"norm\0\0\0\0" => norm(*option, parameters, &first),
        b"phase\0\0\0" => phase(parameters, &first),
        b"grouped\0" => grouped(*option, parameters, &first),
        other => panic!("the reference has no {}", other.escape_ascii()),
    }
}

fn halves(word: u32) -> [i128; 2] {
    [word as i16, (word >> 16) as i16].map(i128::from)
}

fn signed(word: u32) -> i128 {
    (word as i32).into()
}

fn limited(value: i128, relu: bool) -> i128 {
    value.clamp(if relu { 0 } else { -32768 }, 32767)
}

fn affine(parameters: &[u32], values: &[i128]) -> Vec<i128> {
    let result = |(&x, &[gains, bias, shift, bounds]): (&i128, &[u32; 4])| {
        let [low, high] = halves(bounds);
        (x * halves(gains)[usize::from(x < 0)] + signed(bias)).div_euclid(1 << shift).clamp(low, high)
    };
    values.iter().zip(parameters.as_chunks().0.iter().cycle()).map(result).collect()
}

fn multiply(scales: &[u32], values: &[i128], factors: &[i128]) -> Vec<i128> {
    let each = values.iter().zip(factors.iter().cycle()).zip(scales.iter().cycle());
    each.map(|((y, x), &scale)| limited((times_scale(y * x, bytemuck::cast(scale)) + 1).div_euclid(2), false))
        .collect()
}

fn norm(option: u32, parameters: &[u32], values: &[i128]) -> Vec<i128> {
    let epsilon = i128::from(parameters[0]) + (i128::from(parameters[1]) << 32);
    let columns: &[[u32; 2]] = parameters[2..].as_chunks().0;
    let n = columns.len() as i128;
    let row = |row: &[i128]| {
        let sum = if option & 2 == 0 { 0 } else { row.iter().sum() };
        let variance = n * row.iter().map(|x| x * x).sum::<i128>() - sum * sum + epsilon;
        let times_two_to = |value: i128, power: i32| (value << 64).div_euclid(1 << (64 - power));
        let k =
            (-14..=15).find(|k| ((1 << 28)..(1 << 30)).contains(&times_two_to(variance, -2 * k))).unwrap();
        let inverse = ((1 << 58) / times_two_to(variance, -2 * k)).isqrt().min(32767);
        let result = |(x, &[bias, word]): (&i128, &[u32; 2])| {
            let [gain, shift] = halves(word);
            let z = (times_two_to(n * x - sum, 8 - k) * inverse).div_euclid(65536);
            limited(((z * gain).div_euclid(65536) + signed(bias)).div_euclid(1 << shift), option & 1 == 1)
        };
        row.iter().zip(columns).map(result).collect::<Vec<_>>()
    };
    values.chunks(columns.len()).flat_map(row).collect()
}

fn phase(parameters: &[u32], values: &[i128]) -> Vec<i128> {
    let angle = |&[index, word, lower, upper]: &[u32; 4]| {
        let rate = i128::from(lower) + (i128::from(upper) << 32);
        ((values[index as usize] * rate).div_euclid(1 << 48) + halves(word)[1] + 32768).rem_euclid(65536)
            - 32768
    };
    parameters.as_chunks().0.iter().map(angle).collect()
}

fn grouped(option: u32, parameters: &[u32], values: &[i128]) -> Vec<i128> {
    let geometry: &ConvGeometry = bytemuck::from_bytes(bytemuck::cast_slice(&parameters[..6]));
    let (channels, groups) = (geometry.channels as usize, parameters[6] as usize);
    let depth = channels / groups;
    let weights = usize::from(geometry.rows.kernel * geometry.columns.kernel) * depth;
    let filters: Vec<&[u32]> = parameters[7..].chunks(2 + weights.div_ceil(2)).collect();
    let mut results = Vec::new();
    for window in positions(geometry).map(|position| window(geometry, false, position, values)) {
        for (index, filter) in filters.iter().enumerate() {
            let group = index / (filters.len() / groups);
            let own = window.chunks(channels).flat_map(|pixel| &pixel[group * depth..][..depth]);
            let products =
                own.zip(filter[2..].iter().flat_map(|&word| halves(word))).map(|(x, w)| x.unwrap_or(0) * w);
            let sum = signed(filter[0]) + products.sum::<i128>();
            results.push(limited(times_scale(sum, bytemuck::cast(filter[1])), option == 1));
        }
    }
    results
}
