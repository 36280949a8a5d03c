//! From an episode's observations and actions so far to a network's inputs, which are its features.

use crate::{Field, Image, Spec};

/// The features are the latest observations and then the latest actions, each from the oldest.
/// A discrete value takes one feature for each choice, of which one is 1.
#[derive(Clone, Debug)]
pub struct Encoding {
    /// These are the environment's own spaces.
    pub spec: Spec,
    /// The features hold this many observations, including the present one.
    pub observations: usize,
    /// The features hold this many past actions.
    pub actions: usize,
    /// An observation from before the episode has these features. Without them, the first one repeats.
    pub padding: Option<Vec<f32>>,
}

impl Encoding {
    /// Encodes the present observation alone.
    pub fn new(spec: Spec) -> Self {
        Self { spec, observations: 1, actions: 0, padding: None }
    }

    /// Returns whether the features are the observation as it is.
    pub fn is_plain(&self) -> bool {
        (self.observations, self.actions) == (1, 0)
            && self.spec.observations.iter().all(|field| field.domain.choices().is_none())
    }

    /// Returns the number of features of one observation, and of one action.
    pub fn widths(&self) -> [usize; 2] {
        [&self.spec.observations, &self.spec.actions]
            .map(|fields| fields.iter().map(|field| field.domain.width()).sum())
    }

    /// Returns a field for each feature.
    pub fn features(&self) -> Vec<Field> {
        let observations = (0..self.observations).rev().map(|age| (age, &self.spec.observations));
        let actions = (1..=self.actions).rev().map(|age| (age, &self.spec.actions));
        let frames = observations.chain(actions);
        frames
            .flat_map(|(age, fields)| fields.iter().flat_map(move |field| features_of(field, age)))
            .collect()
    }

    /// Returns the features as an image, in which each earlier observation adds its planes.
    pub fn image(&self) -> Option<Image> {
        self.spec.image.map(|image| image.with_planes(image.planes * self.observations))
    }

    /// Returns for each feature a number that it shares with the same value at other times.
    pub fn origins(&self) -> Vec<usize> {
        let [seen, done] = self.widths();
        let observations = (0..self.observations).flat_map(|_| 0..seen);
        observations.chain((0..self.actions).flat_map(|_| seen..seen + done)).collect()
    }

    /// Returns the features of an action from before the episode.
    pub fn action_padding(&self) -> Vec<f32> {
        let at_rest = |field: &Field| std::iter::repeat_n(field.domain.at_rest(), field.domain.width());
        self.spec.actions.iter().flat_map(at_rest).collect()
    }

    /// Decodes the present observation from the features.
    pub fn latest(&self, features: &[f32]) -> Vec<f32> {
        let mut rest = &features[(self.observations - 1) * self.widths()[0]..];
        let decode = |field: &Field| {
            let own = rest.split_off(..field.domain.width()).expect("the features are this encoding's");
            let hottest = (0..own.len()).max_by(|&a, &b| own[a].total_cmp(&own[b])).unwrap_or(0);
            if field.domain.choices().is_some() { hottest as f32 } else { own[0] }
        };
        self.spec.observations.iter().map(decode).collect()
    }
}

fn features_of(field: &Field, age: usize) -> Vec<Field> {
    let time = if age == 0 { String::new() } else { format!("[t-{age}]") };
    match field.domain.choices() {
        None => vec![Field { name: format!("{}{time}", field.name), ..field.clone() }],
        Some(choices) => (0..choices)
            .map(|choice| Field::continuous(&format!("{}{time}={choice}", field.name), "", 0.0, 1.0))
            .collect(),
    }
}

/// The features of one episode, as it goes on.
#[derive(Clone)]
pub struct History {
    encoding: Encoding,
    widths: [usize; 2],
    features: Vec<f32>,
    has_started: bool,
}

impl History {
    /// Makes a history that is ready for an episode's first observation.
    pub fn new(encoding: &Encoding) -> Self {
        let features = vec![0.0; encoding.origins().len()];
        Self { encoding: encoding.clone(), widths: encoding.widths(), features, has_started: false }
    }

    /// Starts another episode.
    pub fn reset(&mut self) {
        self.has_started = false;
    }

    /// Returns the features to act on.
    pub fn observe(&mut self, observation: &[f32]) -> &[f32] {
        let Encoding { spec, padding, .. } = &self.encoding;
        let [width, _] = self.widths;
        let (observations, actions) = self.features.split_at_mut(self.encoding.observations * width);
        push(observations, width, &spec.observations, observation);
        if !std::mem::replace(&mut self.has_started, true) {
            let (earlier, first) = observations.split_at_mut(observations.len() - width);
            fill(earlier, padding.as_deref().unwrap_or(first));
            fill(actions, &self.encoding.action_padding());
        }
        &self.features
    }

    /// Records what was done after the latest observation.
    pub fn act(&mut self, action: &[f32]) {
        if self.encoding.actions > 0 {
            let actions = &mut self.features[self.encoding.observations * self.widths[0]..];
            push(actions, self.widths[1], &self.encoding.spec.actions, action);
        }
    }
}

fn fill(frames: &mut [f32], frame: &[f32]) {
    frames.iter_mut().zip(frame.iter().cycle()).for_each(|(feature, value)| *feature = *value);
}

fn push(frames: &mut [f32], width: usize, fields: &[Field], values: &[f32]) {
    frames.copy_within(width.., 0);
    let mut start = frames.len() - width;
    for (field, &value) in fields.iter().zip(values) {
        let own = &mut frames[start..][..field.domain.width()];
        start += own.len();
        if field.domain.choices().is_some() {
            own.fill(0.0);
            own[(value.round() as usize).min(own.len() - 1)] = 1.0;
        } else {
            own[0] = value;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn features_hold_the_latest_steps_of_this_episode_alone() {
        let observations = vec![Field::continuous("x", "", -9.0, 9.0), Field::discrete("mode", 2)];
        let spec =
            Spec::new("", Default::default(), observations, vec![Field::continuous("push", "", 1.0, 5.0)]);
        let encoding = Encoding { observations: 2, actions: 2, ..Encoding::new(spec) };
        let mut history = History::new(&encoding);
        for _ in 0..2 {
            history.reset();
            assert_eq!(history.observe(&[7.0, 1.0]), [7.0, 0.0, 1.0, 7.0, 0.0, 1.0, 1.0, 1.0]);
            history.act(&[4.0]);
            let features = history.observe(&[8.0, 0.0]);
            assert_eq!(features, [7.0, 0.0, 1.0, 8.0, 1.0, 0.0, 1.0, 4.0]);
            assert_eq!(encoding.latest(features), [8.0, 0.0]);
        }
        let names: Vec<_> = encoding.features().into_iter().map(|field| field.name).collect();
        assert_eq!(names.join(" "), "x[t-1] mode[t-1]=0 mode[t-1]=1 x mode=0 mode=1 push[t-2] push[t-1]");
    }
}
