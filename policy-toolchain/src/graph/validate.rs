//! Checks that a policy's parts fit together.

use anyhow::{Result, ensure};

use super::{FloatPolicy, Head, Normalizer};
use crate::tensor::{ImageInput, finite};

impl FloatPolicy {
    pub(crate) fn validate(&self) -> Result<()> {
        let width = self.spec.observations.len();
        ensure!(width > 0 && !self.spec.actions.is_empty(), "a policy needs an observation and an action");
        if let Some(Normalizer { mean, std_dev, bounds }) = &self.normalizer {
            ensure!(
                mean.len() == width && std_dev.len() == width,
                "the normaliser must have {width} entries"
            );
            ensure!(finite(mean) && finite(std_dev), "the normaliser holds a NaN or an infinity");
            ensure!(
                std_dev.iter().all(|&d| d > 0.0) && bounds.iter().all(|[low, high]| low < high),
                "the normaliser's deviations and clip must be positive"
            );
        }
        ensure!(self.graph.operators().next().is_some(), "a policy needs at least one layer");
        if let Some(image) = &self.image() {
            self.validate_image(image)?;
        }
        self.validate_head(self.graph.shapes()?[self.graph.output()].size())
    }

    fn validate_image(&self, image: &ImageInput) -> Result<()> {
        let shape = image.shape();
        let fields = &self.encoding.spec.observations;
        let inputs = self.spec.observations.len();
        ensure!(self.encoding.actions == 0, "a policy that observes a picture cannot remember its actions");
        ensure!(
            shape.size() == inputs && image.planes.is_multiple_of(self.encoding.observations),
            "the picture is {shape}, and the observation has {inputs} values"
        );
        ensure!(image.gain.is_finite() && image.gain > 0.0, "a picture's brightest value must be above zero");
        ensure!(
            self.normalizer.is_none() && self.encoding.padding.iter().flatten().all(|&value| value == 0.0),
            "a picture is only divided by its brightest value, and cannot be normalised or rescaled"
        );
        ensure!(
            fields
                .iter()
                .all(|field| field.domain.choices().is_none()
                    && field.fraction_bits == fields[0].fraction_bits),
            "a picture's values must be continuous, and share one fixed-point scale"
        );
        Ok(())
    }

    fn validate_head(&self, outputs: usize) -> Result<()> {
        let needed = self.head_widths().sum::<usize>();
        ensure!(!self.spec.is_masked || self.head == Head::Argmax, "only discrete actions can have a mask");
        ensure!(outputs == needed, "the last layer has {outputs} outputs, but the actions need {needed}");
        for field in self.encoding.spec.observations.iter().chain(&self.spec.actions) {
            let (low, high) = field.domain.bounds();
            let is_empty = field.domain.choices() == Some(0);
            ensure!(low <= high && !is_empty, "the space of `{}` holds no value", field.name);
            ensure!(field.fraction_bits < 32, "`{}` has more than 31 fraction bits", field.name);
        }
        let has_continuous = self.spec.actions.iter().any(|field| field.domain.choices().is_none());
        for field in &self.spec.actions {
            let is_discrete = field.domain.choices().is_some();
            let (low, high) = field.domain.bounds();
            ensure!(
                if self.head == Head::Argmax { is_discrete } else { !is_discrete || has_continuous },
                "the {:?} head does not suit the action `{}`",
                self.head,
                field.name
            );
            ensure!(
                self.head != Head::Tanh || finite(&[low, high]),
                "a tanh head needs bounds on `{}`",
                field.name
            );
        }
        ensure!(
            self.limits.iter().all(|[low, high]| low <= high),
            "an action is clipped to a range that holds no value"
        );
        if let Some(std_devs) = &self.std_devs {
            ensure!(
                !self.has_choices() && std_devs.len() == outputs,
                "noise needs one deviation for each action, and all must be continuous"
            );
            ensure!(
                finite(std_devs) && std_devs.iter().all(|&d| d >= 0.0),
                "a noise deviation is negative or not finite"
            );
        }
        Ok(())
    }
}
