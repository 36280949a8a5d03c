//! A [`FilmNet`] on libtorch.

use tch::{Kind, TchError, Tensor};

use super::{Actor, Block, Convolution, EPSILON, FilmNet, Recurrence};
use crate::nn::Rows;
use crate::nn::torch::parameters::part;
use crate::nn::torch::recurrent::{step, unroll};
use crate::nn::torch::{ShardedModel, Trace, upload};

type Result<T = Tensor> = std::result::Result<T, TchError>;

impl ShardedModel for FilmNet {
    fn trace(&self, parameters: &Tensor, inputs: Rows) -> Result<Trace> {
        trace(self, parameters, inputs)
    }
}

fn trace(net: &FilmNet, parameters: &Tensor, inputs: Rows) -> Result<Trace> {
    let mut parts = Vec::new();
    for block in &net.blocks {
        parts.push(part(parameters, block.weights(), &[block.outputs, block.inputs])?);
        parts.push(part(parameters, block.biases(), &[block.outputs])?);
    }
    let running = parameters.f_slice(0, -(net.statistics as i64), None, 1)?;
    let mut pass = Pass { parts: &parts, running, statistics: Vec::new() };
    let [image, words, symbols] = originals(net, inputs.values, parameters)?;

    let mut read = Vec::new();
    for (reader, sequence) in net.readers.iter().zip([pass.linear(net.embedding, &words)?, symbols]) {
        read.extend(pass.scan(reader, &pass.linear(reader.input, &sequence)?.f_unbind(1)?)?.pop());
    }
    let read = Tensor::f_cat(&read, 1)?;
    let pool = |values: Tensor| values.f_max_pool2d(2, 2, 0, 1, false);
    let mut values = image.f_permute([0, 3, 1, 2])?;
    for convolution in &net.encoder {
        values = pool(pass.normalized(convolution, &pass.convolved(convolution, &values)?)?)?;
    }
    for film in &net.films {
        let [first, second] = &film.convolutions;
        values = pass.normalized(first, &pass.convolved(first, &values)?)?;
        let controls = pass.linear(film.controls, &read)?.f_unsqueeze(2)?.f_unsqueeze(3)?.f_chunk(2, 1)?;
        values = pass
            .normalized(second, &controls[1].f_addcmul(&pass.convolved(second, &values)?, &controls[0])?)?;
    }
    // Every level's image is one pixel after this pooling.
    let input_sums = pass.linear(net.recurrent.input, &pool(values)?.f_flatten(1, 3)?)?;
    let hidden_state = unroll(net.recurrent.cell, pass.of(net.recurrent.state), &input_sums, inputs)?;
    let recurrent_outputs = hidden_state.f_narrow(1, 0, net.recurrent.units() as i64)?;

    let head =
        |[hidden, last]: [Block; 2]| pass.linear(last, &pass.linear(hidden, &recurrent_outputs)?.f_tanh()?);
    let logits = match net.actor {
        Actor::Mover(blocks) => head(blocks)?,
        Actor::Speaker(speaker, logits) => {
            let input_sums = pass.linear(speaker.input, &recurrent_outputs)?;
            let outputs = pass
                .scan(&speaker, &Vec::from_iter((0..net.shapes[2][1]).map(|_| input_sums.shallow_clone())))?;
            pass.linear(logits, &Tensor::f_stack(&outputs, 1)?)?.f_flatten(1, 2)?
        }
    };
    let outputs = Tensor::f_cat(&[logits, head(net.critic)?], 1)?;
    let statistics = Tensor::f_cat(&pass.statistics, 0)?;
    Ok(Trace { parts, outputs, hidden_state: Some(hidden_state), statistics: Some(statistics) })
}

/// Returns the image, by row, column and channel, and then the words and the symbols, each by position and choice.
fn originals(net: &FilmNet, features: &[f32], parameters: &Tensor) -> Result<[Tensor; 3]> {
    let [weights, biases] = &*net.stem;
    let device = parameters.device();
    let weights = upload(weights, &[biases.len() as i64, -1], device)?;
    let all = upload(features, &[-1, weights.size()[1]], device)?
        .f_linear(&weights, Some(upload(biases, &[-1], device)?))?;
    let shapes = net.shapes.map(|shape| shape.map(|size| size as i64));
    let parts = all.f_split_with_sizes(shapes.map(|shape| shape.iter().product::<i64>()), 1)?;
    let shaped = |index: usize, skipped: usize| parts[index].f_unflatten(1, &shapes[index][skipped..]);
    Ok([shaped(0, 0)?, shaped(1, 1)?, shaped(2, 1)?])
}

struct Pass<'a> {
    /// Each block's weights and biases.
    parts: &'a [Tensor],
    running: Tensor,
    /// The batch's means and variances, for each normalisation so far.
    statistics: Vec<Tensor>,
}

impl Pass<'_> {
    fn of(&self, block: Block) -> &[Tensor] {
        &self.parts[2 * block.index..][..2]
    }

    fn linear(&self, block: Block, values: &Tensor) -> Result {
        values.f_linear(&self.of(block)[0], Some(&self.of(block)[1]))
    }

    fn convolved(&self, &Convolution { kernel, filters, .. }: &Convolution, values: &Tensor) -> Result {
        let weights = self.of(filters)[0].f_unflatten(1, [-1, kernel as i64, kernel as i64])?;
        values.f_conv2d(&weights, Some(&self.of(filters)[1]), 1, 1, 1, 1)
    }

    /// Applies batch renormalisation (Ioffe, 2017) and a ReLU. The gradient is batch normalisation's, but the
    /// values come from the running statistics. PPO then learns on the same outputs that chose the actions.
    fn normalized(&mut self, &Convolution { norm, statistics, .. }: &Convolution, values: &Tensor) -> Result {
        let running = self
            .running
            .f_narrow(0, statistics as i64, 2 * norm.outputs as i64)?
            .f_view([2, -1, 1, 1])?
            .f_unbind(0)?;
        let average = |values: &Tensor| values.f_mean_dim(&[0, 2, 3][..], true, Kind::Float);
        let std_of = |variance: &Tensor| variance.f_add_scalar(f64::from(EPSILON))?.f_sqrt();
        let mean = average(values)?;
        let centred = values.f_sub(&mean)?;
        let variance = average(&centred.f_square()?)?;
        let batch_std = std_of(&variance)?;
        let restored = mean.f_detach()?.f_addcmul(&centred.f_div(&batch_std)?, &batch_std.f_detach()?)?;
        self.statistics.extend([mean.f_detach()?.f_view([-1])?, variance.f_detach()?.f_view([-1])?]);
        let [gain, shift] = [0, 1].map(|side| self.of(norm)[side].f_view([-1, 1, 1]));
        shift?.f_addcmul(&restored.f_sub(&running[0])?, &gain?.f_div(&std_of(&running[1])?)?)?.f_relu()
    }

    /// Returns the outputs at each position, from a state of zeros.
    fn scan(&self, recurrence: &Recurrence, input_sums: &[Tensor]) -> Result<Vec<Tensor>> {
        let size = [input_sums[0].size()[0], recurrence.state_length() as i64];
        let mut state = Tensor::f_zeros(size, (Kind::Float, input_sums[0].device()))?;
        let each = |input_sums| {
            state = step(recurrence.cell, self.of(recurrence.state), input_sums, &state)?;
            state.f_narrow(1, 0, recurrence.units() as i64)
        };
        input_sums.iter().map(each).collect()
    }
}
