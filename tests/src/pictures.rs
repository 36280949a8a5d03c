//! Makes seeded convolutional networks, and a task for them to play.

use std::time::Duration;

use policy_toolchain::{Activation, FloatPolicy, Head, QuantizeOptions, Weights, Window, quantize};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::{Env, Error, Field, Image, Spec, Step};

/// Builds a network layer by layer, with random weights scaled so that each layer's values have about the
/// same spread.
pub struct Sketch {
    policy: FloatPolicy,
    /// The height, the width and the channels of the last layer's output.
    shape: [usize; 3],
    activation: Activation,
    rng: Pcg64,
    /// The multiply-accumulates of one `act`, padding included.
    pub products: usize,
}

impl Sketch {
    /// Starts a network with no layers. `spec` must have an image.
    pub fn new(spec: Spec, head: Head, activation: Activation) -> Self {
        let image = spec.image.unwrap();
        let (policy, shape) = (FloatPolicy::new(spec, head), [image.height, image.width, image.depth()]);
        Self { policy, shape, activation, rng: Pcg64::seed_from_u64(0), products: 0 }
    }

    fn draw(&mut self, outputs: usize, inputs: usize) -> [Vec<f32>; 2] {
        [(outputs * inputs, (6.0 / inputs as f32).sqrt()), (outputs, 0.1)]
            .map(|(count, limit)| (0..count).map(|_| self.rng.random_range(-limit..limit)).collect())
    }

    fn swept(&mut self, [kernel, stride, padding]: [usize; 3], channels: usize) -> Window {
        let [height, width] = [0, 1].map(|side| (self.shape[side] + 2 * padding - kernel) / stride + 1);
        self.shape = [height, width, channels];
        Window::new(kernel, stride, padding)
    }

    /// Appends a convolution with no activation. `window` is the kernel size, the stride and the padding.
    pub fn convolution(mut self, filters: usize, window: [usize; 3]) -> Self {
        let [weights, bias] = self.draw(filters, window[0] * window[0] * self.shape[2]);
        let window = self.swept(window, filters);
        self.products += weights.len() * self.shape[0] * self.shape[1];
        Self { policy: self.policy.convolution(window, weights, bias, Activation::Identity), ..self }
    }

    /// Appends a transposed convolution that doubles the height and the width.
    pub fn doubled(mut self, filters: usize) -> Self {
        let ([height, width, channels], window) = (self.shape, Window::new(3, 2, 1));
        let [weights, bias] = self.draw(filters, 9 * channels);
        self.products += weights.len() * height * width;
        let policy = self.policy.transposed_convolution(window, 1, weights, bias, Activation::Identity);
        Self { policy, shape: [2 * height, 2 * width, filters], ..self }
    }

    /// Appends max pooling. `window` is the kernel size, the stride and the padding.
    pub fn max_pool(mut self, window: [usize; 3]) -> Self {
        let window = self.swept(window, self.shape[2]);
        Self { policy: self.policy.max_pool(window), ..self }
    }

    /// Appends average pooling. `window` is the kernel size, the stride and the padding.
    pub fn average_pool(mut self, window: [usize; 3]) -> Self {
        let window = self.swept(window, self.shape[2]);
        Self { policy: self.policy.average_pool(window), ..self }
    }

    /// Appends the activation that the sketch was made with.
    pub fn activated(self) -> Self {
        Self { policy: self.policy.activation(self.activation), ..self }
    }

    /// Appends IMPALA's residual block.
    pub fn residual(mut self) -> Self {
        let (channels, activation, window) = (self.shape[2], self.activation, Window::new(3, 1, 1));
        let [[first, first_bias], [second, second_bias]] =
            [(); 2].map(|()| self.draw(channels, 9 * channels));
        self.products += 2 * first.len() * self.shape[0] * self.shape[1];
        let policy = self.policy.residual(|policy| {
            let inner = policy.activation(activation).convolution(window, first, first_bias, activation);
            inner.convolution(window, second, second_bias, Activation::Identity)
        });
        Self { policy, ..self }
    }

    /// Appends a dense layer with no activation.
    pub fn dense(mut self, outputs: usize) -> Self {
        let [weights, bias] = self.draw(outputs, self.shape.iter().product());
        self.products += weights.len();
        Self {
            policy: self.policy.dense(weights, bias, Activation::Identity),
            shape: [1, 1, outputs],
            ..self
        }
    }

    /// Appends a hidden dense layer, and then one for the actions.
    pub fn ending(self, hidden: usize) -> Self {
        let outputs = self.policy.interface().actions.iter().map(|field| field.domain.width()).sum();
        self.dense(hidden).activated().dense(outputs)
    }

    /// Appends the Atari network of Mnih and others.
    pub fn nature(self) -> Self {
        let layers = [(32, [8, 4, 0]), (64, [4, 2, 0]), (64, [3, 1, 0])];
        layers
            .iter()
            .fold(self, |sketch, &(filters, window)| sketch.convolution(filters, window).activated())
            .ending(512)
    }

    /// Appends the IMPALA network of Espeholt and others. `stages` gives the channels of each stage.
    pub fn impala(self, stages: &[usize], hidden: usize) -> Self {
        let stage = |sketch: Self, &filters| {
            sketch.convolution(filters, [3, 1, 1]).max_pool([3, 2, 1]).residual().residual()
        };
        stages.iter().fold(self, stage).activated().ending(hidden)
    }

    /// Appends the microRTS network of Huang and others, which has two convolutions.
    pub fn micro_rts(self, hidden: usize) -> Self {
        self.convolution(16, [3, 2, 0]).activated().convolution(32, [2, 1, 0]).activated().ending(hidden)
    }

    /// Appends GridNet's encoder and decoder, which end in an image with `outputs` channels.
    pub fn gridnet(self, stages: &[usize], outputs: usize) -> Self {
        let encode =
            |sketch: Self, &filters| sketch.convolution(filters, [3, 1, 1]).max_pool([3, 2, 1]).activated();
        let decode = |sketch: Self, &filters| sketch.doubled(filters).activated();
        stages.iter().rev().skip(1).fold(stages.iter().fold(self, encode), decode).doubled(outputs)
    }

    /// Returns the finished network.
    pub fn policy(self) -> FloatPolicy {
        self.policy
    }
}

/// Returns a spec that observes an image, and has a discrete action for each entry of `choices`.
pub fn spec(image: Image, choices: &[u32]) -> Spec {
    let action = |(index, &choices)| Field::discrete(&format!("order_{index}"), choices);
    Spec::of_image("Spot", Duration::ZERO, image, choices.iter().enumerate().map(action).collect())
}

/// In this task a bright square appears on a dim, noisy background. The first action earns 1 by naming the
/// quarter of the image that holds it.
///
/// A mask forbids choices at random, though never the right one. A forbidden choice is an error.
pub struct Spot {
    spec: Spec,
    rng: Pcg64,
    steps: usize,
    quarter: usize,
    allowed: Vec<bool>,
}

impl Spot {
    /// An episode has this many steps.
    pub const LENGTH: usize = 10;

    /// Makes the task for any spec that has an image.
    pub fn make(spec: &Spec) -> Result<Box<dyn Env>, Error> {
        let (rng, allowed) = (Pcg64::seed_from_u64(0), vec![true; spec.mask_length()]);
        Ok(Box::new(Self { spec: spec.clone(), rng, steps: 0, quarter: 0, allowed }))
    }

    fn observe(&mut self, observation: &mut [f32]) {
        let Image { height, width, channels, brightest, .. } = self.spec.image.unwrap();
        self.quarter = self.rng.random_range(0..4);
        let [rows, columns] = [(height, self.quarter / 2), (width, self.quarter % 2)].map(|(size, half)| {
            let start = half * size / 2 + self.rng.random_range(0..=size / 4);
            start..start + size / 4
        });
        for (index, value) in observation.iter_mut().enumerate() {
            let is_lit = rows.contains(&(index / channels / width % height))
                && columns.contains(&(index / channels % width));
            *value =
                if is_lit { brightest } else { self.rng.random_range(0..=brightest.div_ceil(16)) }.into();
        }
        let (mut rest, mut kept) = (&mut self.allowed[..], self.quarter);
        for own in self.spec.actions.iter().map_while(|field| rest.split_off_mut(..field.domain.width())) {
            own.fill_with(|| self.rng.random_bool(0.6));
            own[kept % own.len()] = true;
            kept = self.rng.random_range(0..1000);
        }
    }
}

impl Env for Spot {
    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        (self.rng, self.steps) = (Pcg64::seed_from_u64(seed), 0);
        self.observe(observation);
        Ok(())
    }

    fn mask(&self, allowed: &mut [bool]) {
        allowed.copy_from_slice(&self.allowed);
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut rest = &self.allowed[..];
        let mut masks =
            self.spec.actions.iter().map_while(|field| rest.split_off(..field.domain.width())).zip(action);
        if masks.any(|(allowed, &choice)| !allowed[choice as usize]) {
            return Err(Error::InvalidAction(action.to_vec()));
        }
        let reward = f64::from(action[0] == self.quarter as f32);
        self.steps += 1;
        self.observe(observation);
        Ok(Step::new(reward, self.steps == Self::LENGTH, false))
    }
}

/// Calibrates a policy briefly on [`Spot`], and returns its file even if it fails the gate.
pub fn file(policy: &FloatPolicy, weights: Weights) -> Vec<u8> {
    let make = || Spot::make(policy.interface());
    let mut options = QuantizeOptions::with_env(&make);
    (options.weights, options.steps, options.force) = (weights, Some(400), true);
    quantize(policy, &options).unwrap().file().unwrap().to_vec()
}
