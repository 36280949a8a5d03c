//! A [`FilmNet`] on libtorch.

use tch::{Kind, Tensor};

use super::{Actor, Block, Convolution, EPSILON, FilmNet, Recurrence};
use crate::nn::torch::recurrent::Layer;
use crate::nn::torch::transfer::upload;
use crate::nn::torch::{Computed, Forward, Inputs, Trace};

impl Forward for FilmNet {
    /// The parts are each block's weights and biases, and then the running statistics.
    fn shapes(&self) -> Vec<Vec<usize>> {
        let blocks =
            self.blocks.iter().flat_map(|block| [vec![block.outputs, block.inputs], vec![block.outputs]]);
        blocks.chain([vec![self.statistics]]).collect()
    }

    fn forward(&self, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
        trace(self, parts, inputs)
    }
}

fn trace(net: &FilmNet, parts: &[Tensor], inputs: &Inputs) -> Computed<Trace> {
    let running = parts[parts.len() - 1].f_detach()?;
    let mut pass = Pass { parts, running, statistics: Vec::new() };
    let [image, words, symbols] = originals(net, &inputs.values)?;

    let mut read = Vec::new();
    for (reader, sequence) in net.readers.iter().zip([pass.linear(net.embedding, &words)?, symbols]) {
        read.push(pass.layer(reader).scan(&sequence.f_transpose(0, 1)?)?.f_get(-1)?);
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
    let features = pool(values)?.f_flatten(1, 3)?;
    let (recurrent_outputs, hidden_state) = pass.layer(&net.recurrent).unroll(&features, inputs)?;

    let head =
        |[hidden, last]: [Block; 2]| pass.linear(last, &pass.linear(hidden, &recurrent_outputs)?.f_tanh()?);
    let logits = match net.actor {
        Actor::Mover(blocks) => head(blocks)?,
        Actor::Speaker(speaker, logits) => {
            let repeated = recurrent_outputs.f_repeat([net.shapes[2][1] as i64, 1, 1])?;
            pass.linear(logits, &pass.layer(&speaker).scan(&repeated)?)?.f_transpose(0, 1)?.f_flatten(1, 2)?
        }
    };
    let outputs = Tensor::f_cat(&[logits, head(net.critic)?], 1)?;
    let statistics = vec![[pass.running, Tensor::f_cat(&pass.statistics, 0)?]];
    Ok(Trace { outputs, hidden_state, statistics })
}

/// Returns the image, by row, column and channel, and then the words and the symbols, each by position and choice.
fn originals(net: &FilmNet, features: &Tensor) -> Computed<[Tensor; 3]> {
    let [weights, biases] = &*net.stem;
    let device = features.device();
    let weights = upload(weights, &[biases.len(), weights.len() / biases.len()], device)?;
    let all = features.f_linear(&weights, Some(upload(biases, &[biases.len()], device)?))?;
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

    fn linear(&self, block: Block, values: &Tensor) -> Computed {
        values.f_linear(&self.of(block)[0], Some(&self.of(block)[1]))
    }

    fn convolved(&self, &Convolution { kernel, filters, .. }: &Convolution, values: &Tensor) -> Computed {
        let weights = self.of(filters)[0].f_unflatten(1, [-1, kernel as i64, kernel as i64])?;
        values.f_conv2d(&weights, Some(&self.of(filters)[1]), 1, 1, 1, 1)
    }

    /// Applies batch renormalisation (Ioffe, 2017) and a ReLU. The gradient is batch normalisation's, but the
    /// values come from the running statistics. PPO then learns on the same outputs that chose the actions.
    fn normalized(
        &mut self,
        &Convolution { norm, statistics, .. }: &Convolution,
        values: &Tensor,
    ) -> Computed {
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

    fn layer(&self, &Recurrence { cell, input, state }: &Recurrence) -> Layer<'_> {
        Layer { cell, input: self.of(input), state: self.of(state) }
    }
}
