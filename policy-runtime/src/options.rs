use crate::Sampler;
use crate::sampler::Draw;

/// How to pick an action. By default it is the best one of all.
#[derive(Default)]
pub struct ActOptions<'a> {
    pub(crate) mask: Option<&'a [bool]>,
    // Behind `dyn`, so that firmware which never samples links no float code.
    pub(crate) sampler: Option<&'a mut (dyn Draw + 'static)>,
}

impl<'a> ActOptions<'a> {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Picks among the allowed choices only. `allowed` lists the choices of each discrete action in turn.
    pub fn mask(self, allowed: &'a [bool]) -> Self {
        Self { mask: Some(allowed), ..self }
    }

    /// Draws the action from the policy's distribution, as in training.
    pub fn sample(self, sampler: &'a mut Sampler) -> Self {
        Self { sampler: Some(sampler), ..self }
    }
}
