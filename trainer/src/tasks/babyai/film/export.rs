//! Exports the network as a float graph, with each batch normalisation folded into the weights before it.

use policy_toolchain::{Activation, FloatPolicy, Window};

use super::{Actor, Block, Convolution, EPSILON, FilmNet, Recurrence};

struct Values<'a> {
    net: &'a FilmNet,
    parameters: &'a [f32],
}

impl Values<'_> {
    fn of(&self, block: Block) -> (Vec<f32>, Vec<f32>) {
        (self.parameters[block.weights()].into(), self.parameters[block.biases()].into())
    }

    /// Returns a convolution's batch normalisation as an affine map: a gain and a shift for each channel.
    fn affines(&self, Convolution { norm, statistics, .. }: Convolution) -> Vec<[f32; 2]> {
        let (gains, shifts) = self.of(norm);
        let (means, variances) = self.parameters[self.parameters.len() - self.net.statistics + statistics..]
            .split_at(norm.outputs);
        let affine = |channel: usize| {
            let gain = gains[channel] / (variances[channel] + EPSILON).sqrt();
            [gain, shifts[channel] - gain * means[channel]]
        };
        (0..norm.outputs).map(affine).collect()
    }

    /// Returns a block's weights and biases, with each output's affine map folded in.
    fn folded(&self, block: Block, affines: &[[f32; 2]]) -> (Vec<f32>, Vec<f32>) {
        let (mut weights, mut biases) = self.of(block);
        for ((row, bias), [gain, shift]) in weights.chunks_mut(block.inputs).zip(&mut biases).zip(affines) {
            row.iter_mut().for_each(|weight| *weight *= gain);
            *bias = *bias * gain + shift;
        }
        (weights, biases)
    }

    fn normalized(&self, policy: FloatPolicy, convolution: Convolution) -> FloatPolicy {
        let (weights, biases) = self.folded(convolution.filters, &self.affines(convolution));
        policy.convolution(Window::new(convolution.kernel, 1, 1), weights, biases, Activation::Relu)
    }

    /// Appends a linear layer as a 1 × 1 convolution, which applies it to each position. A vector is one position.
    fn linear(&self, policy: FloatPolicy, block: Block, activation: Activation) -> FloatPolicy {
        let (weights, biases) = self.of(block);
        policy.convolution(Window::new(1, 1, 0), weights, biases, activation)
    }

    fn recurrent(
        &self,
        policy: FloatPolicy,
        recurrence: Recurrence,
        positions: Option<usize>,
    ) -> FloatPolicy {
        let (weights, biases) = self.of(recurrence.state);
        self.linear(policy, recurrence.input, Activation::Identity).recurrent(
            recurrence.cell,
            weights,
            biases,
            positions,
        )
    }

    /// Appends the reader of the words (`side` 0) or of the symbols (1), and its term of every FiLM gain and shift.
    fn controls(&self, policy: FloatPolicy, side: usize, length: usize) -> FloatPolicy {
        let reader = self.net.readers[side];
        let units = reader.units();
        let policy = self.recurrent(policy, reader, Some(length));
        let outputs = policy.latest();
        let mut weights = Vec::new();
        let mut biases = Vec::new();
        for film in &self.net.films {
            let affines = self.affines(film.convolutions[1]);
            let affines: Vec<_> =
                affines.iter().map(|&[gain, _]| [gain, 0.0]).chain(affines.iter().copied()).collect();
            let (all, own) = self.folded(film.controls, &affines);
            weights.extend(all.chunks(units).skip(side).step_by(2).flatten());
            biases.extend(own.into_iter().map(|bias| if side == 0 { bias } else { 0.0 }));
        }
        policy.slice(outputs, (length - 1) * units, [1, 1, units]).dense(
            weights,
            biases,
            Activation::Identity,
        )
    }
}

impl FilmNet {
    /// Appends the whole network except the critic.
    pub(super) fn append_actor(&self, policy: FloatPolicy, parameters: &[f32]) -> FloatPolicy {
        let values = Values { net: self, parameters };
        let [weights, biases] = (*self.stem).clone();
        let pooling = Window::new(2, 2, 0);
        let policy = policy.dense(weights, biases, Activation::Identity);
        let inputs = policy.latest();
        let [image, words, symbols] = self.shapes;
        let [pixels, mission] = [image, words].map(|shape| shape.iter().product::<usize>());

        let embedded =
            values.linear(policy.slice(inputs, pixels, words), self.embedding, Activation::Identity);
        let from_message = |policy: FloatPolicy| {
            values.controls(policy.slice(inputs, pixels + mission, symbols), 1, symbols[1])
        };
        let policy = values.controls(embedded, 0, words[1]).residual(from_message);
        let controls = policy.latest();

        let see = |policy, &convolution| values.normalized(policy, convolution).max_pool(pooling);
        let mut policy = self.encoder.iter().fold(policy.slice(inputs, 0, image), see);
        let mut start = 0;
        for [first, second] in self.films.map(|film| film.convolutions) {
            let (weights, biases) = values.of(second.filters);
            policy = values
                .normalized(policy, first)
                .convolution(Window::new(second.kernel, 1, 1), weights, biases, Activation::Identity)
                .modulate(controls, start, second.filters.outputs)
                .activation(Activation::Relu);
            start += 2 * second.filters.outputs;
        }
        let policy = values.recurrent(policy.max_pool(pooling), self.recurrent, None);
        let (policy, logits) = match self.actor {
            Actor::Mover([hidden, logits]) => (values.linear(policy, hidden, Activation::Tanh), logits),
            Actor::Speaker(speaker, logits) => (values.recurrent(policy, speaker, Some(symbols[1])), logits),
        };
        values.linear(policy, logits, Activation::Identity)
    }
}
