//! The layers that an image goes through before any dense one, as they are read.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow, ensure};

use crate::activation::Activation;
use crate::foreign::MAX_IMAGE_VALUES;
use crate::graph::{Dense, ImageInput, Layer, Shape, Window, activate};

/// The trunk may take this many multiplications for one observation. That is far beyond any microcontroller, and can be
/// verified in seconds.
const MAX_PRODUCTS: usize = 1 << 28;
const MAX_VALUES: usize = 1 << 25;
const BRANCHES: &str =
    "the picture goes two ways, and the only branch that can be imported is a residual block's plain input";

/// The scale and the offset of `value * scale + offset`.
pub(super) type Affine = [f32; 2];
const UNCHANGED: Affine = [1.0, 0.0];

/// A tensor of the graph, as an arrangement of one layer's outputs.
#[derive(Clone)]
pub(super) struct View {
    pub shape: Vec<usize>,
    /// Where each element is among those outputs.
    pub places: Rc<[u32]>,
    /// How many layers lead to it. The input has none until it is known to be an image.
    stage: Option<usize>,
}

impl View {
    pub(super) fn input(shape: &[usize]) -> Self {
        Self {
            shape: shape.into(),
            places: (0..shape.iter().product::<usize>() as u32).collect(),
            stage: None,
        }
    }

    pub(super) fn rearranged(&self, shape: &[usize], places: Rc<[u32]>) -> Self {
        Self { shape: shape.into(), places, stage: self.stage }
    }

    fn image_shape(&self) -> Result<Shape> {
        match self.shape[..] {
            [1, channels, height, width] => Ok(Shape { height, width, channels }),
            _ => {
                Err(anyhow!("it reads the shape {:?}, and not one picture with rows and columns", self.shape))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Trunk {
    /// What is done to each input before the first layer.
    scaling: Vec<Affine>,
    image: Option<ImageInput>,
    layers: Vec<Layer>,
    /// The shape of the last layer's output.
    shape: Option<Shape>,
    /// How many of the layers stand for `scaling`.
    scaling_layers: usize,
    /// How many layers lead to the latest outputs that two nodes read, and that must stay as they are.
    shared: usize,
    products: usize,
    values: usize,
    is_closed: bool,
}

impl Trunk {
    pub(super) fn new(inputs: usize) -> Self {
        Self { scaling: vec![UNCHANGED; inputs], ..Self::default() }
    }

    /// Appends a convolution or a pooling, which `make` builds for its input shape.
    pub(super) fn push_windowed(
        &mut self,
        view: &View,
        make: impl FnOnce(Shape) -> Result<Layer>,
    ) -> Result<View> {
        let (view, input) = self.latest(view)?;
        ensure!(
            view.image_shape()? == input && *view.places == *channels_first(input),
            "it reads a picture whose values were moved about"
        );
        let output = self.push(make(input)?)?;
        let shape = vec![1, output.channels, output.height, output.width];
        Ok(View { shape, places: channels_first(output), stage: Some(self.layers.len()) })
    }

    pub(super) fn activate(&mut self, view: &View, activation: Activation) -> Result<View> {
        let (view, _) = self.latest(view)?;
        self.push(Layer::Activation(activation))?;
        Ok(View { stage: Some(self.layers.len()), ..view })
    }

    pub(super) fn add(&mut self, terms: [&View; 2]) -> Result<View> {
        let mut terms = [self.settled(terms[0])?, self.settled(terms[1])?];
        terms.sort_by_key(|term| term.stage);
        let [skipped, _] = &terms;
        let (last, _) = self.latest(&terms[1])?;
        ensure!(skipped.places == last.places, "it adds pictures that are not arranged alike");
        self.layers.insert(skipped.stage.unwrap_or_default(), Layer::Keep);
        self.push(Layer::Add)?;
        Ok(View { stage: Some(self.layers.len()), ..last })
    }

    /// Applies to each element the affine map that `affine` gives for its index.
    pub(super) fn stretch(&mut self, view: &View, affine: impl Fn(usize) -> Affine) -> Result<View> {
        let follow = |affines: &mut [Affine], places: &[u32]| {
            for (index, &place) in places.iter().enumerate() {
                let [scale, offset] = affines[place as usize];
                let [factor, term] = affine(index);
                affines[place as usize] = [scale * factor, offset * factor + term];
            }
        };
        if self.image.is_none() {
            follow(&mut self.scaling, &view.places);
            return Ok(view.clone());
        }
        let (view, shape) = self.latest(view)?;
        let mut affines = vec![UNCHANGED; shape.size()];
        follow(&mut affines, &view.places);
        self.scale_channels(for_each_channel(&affines, shape)?)?;
        Ok(View { stage: Some(self.layers.len()), ..view })
    }

    pub(super) fn share(&mut self, view: &View) {
        self.shared = self.shared.max(view.stage.unwrap_or_default());
    }

    /// Ends the trunk. Returns where the view's elements are among its outputs, and how many it has.
    pub(super) fn close(&mut self, view: &View) -> Result<(Rc<[u32]>, usize)> {
        ensure!(self.image.is_some(), BRANCHES);
        let (view, shape) = self.latest(view)?;
        self.is_closed = true;
        Ok((view.places, shape.size()))
    }

    pub(super) fn finish(self) -> (Option<ImageInput>, Vec<Layer>) {
        let mut layers = Vec::new();
        for layer in self.layers {
            match layer {
                Layer::Activation(activation) => activate(&mut layers, activation),
                other => layers.push(other),
            }
        }
        (self.image, layers)
    }

    /// Returns the view and its shape. Fails unless it is a view of the last layer's outputs.
    fn latest(&mut self, view: &View) -> Result<(View, Shape)> {
        let view = self.settled(view)?;
        let shape = self.shape.filter(|_| view.stage == Some(self.layers.len())).context(BRANCHES)?;
        Ok((view, shape))
    }

    /// Turns a view of the graph's input into one of the image that the first layer reads. Other views stay as they
    /// are.
    fn settled(&mut self, view: &View) -> Result<View> {
        if view.stage.is_some() {
            return Ok(view.clone());
        }
        let image = self.image.map_or_else(|| self.open(view), Ok)?;
        let mut destinations = vec![0; self.scaling.len()];
        for (destination, source) in (0..).zip(sources(&image)) {
            destinations[source as usize] = destination;
        }
        let places = view.places.iter().map(|&place| destinations[place as usize]).collect();
        Ok(View { shape: view.shape.clone(), places, stage: Some(self.scaling_layers) })
    }

    /// Finds the order of the input's values from how the first layer reads them.
    fn open(&mut self, view: &View) -> Result<ImageInput> {
        let shape = view.image_shape()?;
        let explains_view = |image: &ImageInput| {
            let sources = sources(image);
            channels_first(shape).iter().map(|&place| &sources[place as usize]).eq(view.places.iter())
        };
        let mut image = (1..=shape.channels)
            .filter(|&channels| shape.channels.is_multiple_of(channels) && shape.size() == self.scaling.len())
            .map(|channels| ImageInput {
                planes: shape.channels / channels,
                plane: Shape { channels, ..shape },
                gain: 1.0,
            })
            .find(explains_view)
            .context("it reads only a part of the input, or one whose pixels were moved about")?;
        let scaling = image.arranged(&self.scaling, |affine| affine);
        let affines = for_each_channel(&scaling, shape)?;
        self.shape = Some(shape);
        match affines[0] {
            [scale, 0.0] if scale > 0.0 && affines.iter().all(|affine| *affine == affines[0]) => {
                image.gain = scale.into()
            }
            _ => self.scale_channels(affines)?,
        }
        (self.image, self.scaling_layers) = (Some(image), self.layers.len());
        Ok(image)
    }

    /// Applies an affine map to each channel, by folding it into the last convolution or else by adding a 1x1 one.
    fn scale_channels(&mut self, affines: &[Affine]) -> Result<()> {
        let channels = affines.len();
        let is_shared = self.layers.len() <= self.shared.max(self.scaling_layers);
        if is_shared || !matches!(self.layers.last(), Some(Layer::Convolution { .. })) {
            ensure!(channels.pow(2) <= MAX_VALUES, "it rescales too many channels: {channels}");
            let weights = (0..channels.pow(2)).map(|index| f32::from(index % (channels + 1) == 0)).collect();
            let filters = Dense { weights, bias: vec![0.0; channels], activation: Activation::Identity };
            self.push(Layer::Convolution { filters, window: Window::new(1, 1, 0), output_padding: None })?;
        }
        let Some(Layer::Convolution { filters, window, output_padding }) = self.layers.last_mut() else {
            unreachable!("there is one by now")
        };
        let run = if output_padding.is_some() { window.taps() } else { filters.weights.len() / channels };
        for (weights, [scale, _]) in filters.weights.chunks_mut(run).zip(affines.iter().cycle()) {
            weights.iter_mut().for_each(|weight| *weight *= scale);
        }
        filters
            .bias
            .iter_mut()
            .zip(affines)
            .for_each(|(bias, [scale, offset])| *bias = *bias * scale + offset);
        Ok(())
    }

    fn push(&mut self, layer: Layer) -> Result<Shape> {
        let input = self.shape.filter(|_| !self.is_closed).context(BRANCHES)?;
        let output = layer.output(input).map_err(|error| anyhow!("it {error}"))?;
        self.values += output.size();
        self.products = self.products.saturating_add(match &layer {
            Layer::Convolution { filters, .. } => filters.weights.len() * output.pixels(),
            Layer::Pool(_, window) => window.taps() * output.size(),
            _ => 0,
        });
        ensure!(
            output.size() <= MAX_IMAGE_VALUES && self.values <= MAX_VALUES && self.products <= MAX_PRODUCTS,
            "the limits are {MAX_IMAGE_VALUES} values in a picture, {MAX_VALUES} in all of them, and {MAX_PRODUCTS} products"
        );
        self.layers.push(layer);
        self.shape = Some(output);
        Ok(output)
    }
}

/// Returns the indices of an image's values in ONNX's order, which has the channels first.
fn channels_first(shape: Shape) -> Rc<[u32]> {
    (0..shape.channels as u32)
        .flat_map(|channel| (channel..shape.size() as u32).step_by(shape.channels))
        .collect()
}

/// Returns, for each value of the image, the index of the input that it comes from.
fn sources(image: &ImageInput) -> Vec<u32> {
    image.arranged(&(0..image.shape().size() as u32).collect::<Vec<_>>(), |index| index)
}

fn for_each_channel(affines: &[Affine], shape: Shape) -> Result<&[Affine]> {
    let first = &affines[..shape.channels];
    ensure!(
        affines.chunks(shape.channels).all(|pixel| pixel == first),
        "the graph rescales each pixel in its own way, and only whole channels can be"
    );
    Ok(first)
}
