//! docs/reference/format.md's arithmetic in 128 bits, where nothing can overflow.

use policy_runtime::internal::{
    Axis, Cell, ConvGeometry, DenseRow, Node, Operation, PixelFormat, Recurrence, Scale, Width,
};

pub fn act(nodes: &[Node], observation: &[i32]) -> Vec<i32> {
    act_after(nodes, &[observation.to_vec()])
}

/// The action for the last of an episode's observations.
pub fn act_after(nodes: &[Node], episode: &[Vec<i32>]) -> Vec<i32> {
    play(nodes, episode).pop().unwrap()
}

/// The action for each of them.
pub fn play(nodes: &[Node], episode: &[Vec<i32>]) -> Vec<Vec<i32>> {
    let mut states = vec![Vec::new(); nodes.len()];
    (1..=episode.len()).map(|length| step(nodes, &episode[..length], &mut states)).collect()
}

/// Each unit's output and cell. A plain state has only the first.
type State = Vec<[i128; 2]>;

fn step(nodes: &[Node], episode: &[Vec<i32>], states: &mut [State]) -> Vec<i32> {
    let observation: Vec<i128> = episode.last().unwrap().iter().map(|&value| value.into()).collect();
    let (mut action, mut all) = (Vec::new(), Vec::<Vec<i128>>::new());
    for (Node { operation, inputs }, index) in nodes.iter().zip(0..) {
        let state = &mut states[index];
        let operand = |place: usize| &all[inputs[place]];
        let mut values = if inputs.is_empty() { &observation } else { operand(0) }.clone();
        match operation {
            &Operation::State(count) => {
                state.resize(count, [0; 2]);
                values = state.iter().map(|[value, _]| *value).collect();
            }
            Operation::Update => states[inputs[0]] = operand(1).iter().map(|&value| [value, 0]).collect(),
            Operation::Gather(sources) => {
                let value = |source: &Option<[u32; 2]>| {
                    source.map_or(0, |[place, index]| operand(place as usize)[index as usize])
                };
                values = sources.iter().map(value).collect();
            }
            Operation::Layer(layer) => {
                values = super::reference_layers::run(layer, values, inputs.get(1).map(|_| &operand(1)[..]))
            }
            Operation::Modulate(scales) => {
                let (gains, shifts) = operand(1).split_at(scales.len());
                for (value, channel) in values.iter_mut().zip((0..scales.len()).cycle()) {
                    let [first, second] = scales[channel];
                    let sum =
                        scaled(*value * gains[channel], first) + scaled(shifts[channel] * 32768, second);
                    *value = sum.clamp(-32768, 32767);
                }
            }
            Operation::Recurrent(recurrence) => {
                if recurrence.positions.is_some() {
                    state.clear();
                }
                let sums =
                    values.chunks(recurrence.rows.len()).cycle().take(recurrence.positions.unwrap_or(1));
                values = sums.flat_map(|sums| recur(recurrence, sums, state)).collect();
            }
            Operation::Input(scalings) => {
                for (value, scaling) in values.iter_mut().zip(scalings) {
                    let (low, high) = (i128::from(scaling.low), i128::from(scaling.high));
                    let centred = (*value).clamp(low, high) - low.div_euclid(2) - high.div_euclid(2);
                    *value = scaled(centred * (1 << scaling.left_shift), scaling.scale);
                }
            }
            Operation::Dense { width, rows, relu } => {
                values = rows.iter().map(|row| weighed(row, *width, *relu, &values)).collect();
            }
            Operation::Pixels { format, frames, repeats_first } => {
                let frame =
                    |age: usize| episode.iter().rev().nth(age).or(episode.first().filter(|_| *repeats_first));
                values = stacked(format, &(0..*frames).rev().map(frame).collect::<Vec<_>>());
            }
            Operation::Convolution { width, geometry, is_transposed, passes, relu } => {
                let mut outputs = Vec::new();
                for position @ [row, column] in positions(geometry) {
                    let phases =
                        |axis: Axis| if *is_transposed { axis.stride.min(axis.output).into() } else { 1 };
                    let pass = row % phases(geometry.rows) * phases(geometry.columns)
                        + column % phases(geometry.columns);
                    let window = window(geometry, *is_transposed, position, &values);
                    let patch: Vec<i128> = window.into_iter().map(Option::unwrap_or_default).collect();
                    outputs
                        .extend(passes[pass as usize].iter().map(|row| weighed(row, *width, *relu, &patch)));
                }
                values = outputs;
            }
            Operation::MaxPool(geometry) | Operation::AveragePool(geometry) => {
                let (channels, mut outputs) = (geometry.channels as usize, Vec::new());
                for window in positions(geometry).map(|position| window(geometry, false, position, &values)) {
                    let taps = (window.len() / channels) as i128;
                    outputs.extend((0..channels).map(|channel| {
                        let inside = window[channel..].iter().step_by(channels).flatten();
                        match operation {
                            Operation::MaxPool(_) => *inside.max().unwrap(),
                            _ => (inside.sum::<i128>() + taps / 2).div_euclid(taps),
                        }
                    }));
                }
                values = outputs;
            }
            Operation::Relu => values.iter_mut().for_each(|value| *value = (*value).max(0)),

            Operation::Add(factors) => {
                for (index, (value, other)) in values.iter_mut().zip(operand(1)).enumerate() {
                    let [first, second] = factors[index % factors.len()].map(i128::from);
                    *value = (*value * first + other * second + 8192).div_euclid(16384).clamp(-32768, 32767);
                }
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
            Operation::Streams(_) | Operation::LayerHistory { .. } => {
                panic!("the reference keeps nothing from one call to the next")
            }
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
        all.push(values);
    }
    action
}

fn recur(
    Recurrence { cell, width, rows, left_shifts, table, .. }: &Recurrence,
    sums: &[i128],
    state: &mut State,
) -> Vec<i128> {
    let units = rows.len() / cell.gates();
    state.resize(units, [0; 2]);
    let before: Vec<i128> = state.iter().map(|[output, _]| *output).collect();
    let tanh = |x: i128| {
        let size = x.abs().min(8 * 65536 - 1);
        let [start, end] = [0, 1].map(|end| i128::from(table[size as usize / 2048 + end]));
        (start + ((end - start) * (size % 2048) + 1024).div_euclid(2048)) * if x < 0 { -1 } else { 1 }
    };
    let times = |x: i128, gate: i128| (x * gate + 16384).div_euclid(32768);
    for (unit, [output, memory]) in state.iter_mut().enumerate() {
        let given = |gate: usize| sums[gate * units + unit] << left_shifts[0];
        let recalled =
            |gate: usize| weighed(&rows[gate * units + unit], *width, false, &before) << left_shifts[1];
        let sigmoid = |gate| (32769 + tanh((given(gate) + recalled(gate)).div_euclid(2))).div_euclid(2);
        *output = if *cell == Cell::Gru {
            let candidate = tanh(given(2) + times(recalled(2), sigmoid(0)));
            candidate + times(*output - candidate, sigmoid(1))
        } else {
            let kept = times((*memory).clamp(-1 << 29, 1 << 29), sigmoid(1));
            *memory = kept + times(2 * tanh(given(2) + recalled(2)), sigmoid(0));
            times(tanh(*memory), sigmoid(3))
        }
        .clamp(-32768, 32767);
    }
    state.iter().map(|[output, _]| *output).collect()
}

fn weighed(row: &DenseRow, width: Width, relu: bool, values: &[i128]) -> i128 {
    unclamped(row, width, values).clamp(if relu { 0 } else { -32768 }, 32767)
}

/// A row's result before it is limited to 16 bits.
pub fn unclamped(row: &DenseRow, width: Width, values: &[i128]) -> i128 {
    assert_eq!(row.weights.len(), values.len());
    let products: i128 =
        row.weights.iter().zip(values).map(|(&weight, value)| i128::from(weight) * value).sum();
    let sum = i128::from(row.bias) + products.div_euclid(if width == Width::Int8 { 1 } else { 256 });
    times_scale(sum, row.scale)
}

fn stacked(format: &PixelFormat, frames: &[Option<&Vec<i32>>]) -> Vec<i128> {
    let (pixels, mut values) = (format.height * format.width, Vec::new());
    for pixel in 0..pixels {
        for (frame, plane) in
            frames.iter().flat_map(|frame| (0..format.planes).map(move |plane| (frame, plane)))
        {
            values.extend((0..format.channels).map(|channel| {
                let index = ((plane * pixels + pixel) * format.channels + channel) as usize;
                let value = frame.map_or(0, |frame| frame[index].clamp(format.low, format.high));
                (i128::from(value) * (1 << format.left_shift)).div_euclid(65536)
            }));
        }
    }
    values
}

pub(super) fn positions(geometry: &ConvGeometry) -> impl Iterator<Item = [i64; 2]> {
    (0..geometry.rows.output.into())
        .flat_map(|row| (0..geometry.columns.output.into()).map(move |column| [row, column]))
}

/// The inputs that an output reads along one axis, in order. They may lie outside the picture.
pub fn taps(axis: Axis, is_transposed: bool, output: i64) -> Vec<i64> {
    let [kernel, stride, padding] = [axis.kernel, axis.stride, axis.padding].map(i64::from);
    if !is_transposed {
        return (0..kernel).map(|tap| output * stride + tap - padding).collect();
    }
    let last = (output + padding) / stride;
    let reaches = |input: &i64| *input == last || output + padding - input * stride < kernel;
    (last - kernel..=last).filter(reaches).collect()
}

pub(super) fn window(
    geometry: &ConvGeometry,
    is_transposed: bool,
    [row, column]: [i64; 2],
    picture: &[i128],
) -> Vec<Option<i128>> {
    let ([height, width], channels) =
        ([geometry.rows.input, geometry.columns.input].map(i64::from), i64::from(geometry.channels));
    let mut window = Vec::new();
    for y in taps(geometry.rows, is_transposed, row) {
        for x in taps(geometry.columns, is_transposed, column) {
            let is_inside = (0..height).contains(&y) && (0..width).contains(&x);
            window.extend(
                (0..channels).map(|channel| {
                    is_inside.then(|| picture[((y * width + x) * channels + channel) as usize])
                }),
            );
        }
    }
    window
}

fn scaled(value: i128, scale: Scale) -> i128 {
    times_scale(value, scale).clamp(-32768, 32767)
}

pub(super) fn times_scale(value: i128, scale: Scale) -> i128 {
    let word: u32 = bytemuck::cast(scale);
    (value * i128::from(word >> 16)).div_euclid(1 << (16 + (word & 0xff)))
}
