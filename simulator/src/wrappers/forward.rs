//! What the wrappers of an environment share.

/// Implements the named methods of [`Env`](crate::Env) by calling those of `self.env`.
///
/// A wrapper that left one out would silently get the default, so each turns on `clippy::missing_trait_methods`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_to_env {
    (all but reset and step) => {
        $crate::forward_to_env!(spec, mask, step_async, set_progress, shaped_reward);
        $crate::forward_to_env!(is_controlled, teacher_action, frames, scene);
        $crate::forward_to_env!(set_argument, info, privileged);
    };
    (set_argument) => {
        fn set_argument(&mut self, name: &str, value: f64) -> Result<(), $crate::Error> {
            self.env.set_argument(name, value)
        }
    };
    (info) => {
        fn info(&self, info: &mut $crate::Info) {
            self.env.info(info);
        }
    };
    (privileged) => {
        fn privileged(&self) -> &[f32] {
            self.env.privileged()
        }
    };
    (spec) => {
        fn spec(&self) -> $crate::Spec {
            self.env.spec()
        }
    };
    (mask) => {
        fn mask(&self, allowed: &mut [bool]) {
            self.env.mask(allowed);
        }
    };
    (step_async) => {
        fn step_async(&mut self, action: &[f32]) -> Result<(), $crate::Error> {
            self.env.step_async(action)
        }
    };
    (set_progress) => {
        fn set_progress(&mut self, progress: f64) {
            self.env.set_progress(progress);
        }
    };
    (shaped_reward) => {
        fn shaped_reward(&self, agent: usize) -> f64 {
            self.env.shaped_reward(agent)
        }
    };
    (is_controlled) => {
        fn is_controlled(&self, agent: usize) -> bool {
            self.env.is_controlled(agent)
        }
    };
    (teacher_action) => {
        fn teacher_action(&self, agent: usize) -> &[f32] {
            self.env.teacher_action(agent)
        }
    };
    (frames) => {
        fn frames(&self) -> &[$crate::internal::Frame] {
            self.env.frames()
        }
    };
    (scene) => {
        fn scene(&self) -> Option<$crate::internal::Scene> {
            self.env.scene()
        }
    };
    ($first:ident, $($rest:ident),+) => {
        $crate::forward_to_env!($first);
        $crate::forward_to_env!($($rest),+);
    };
}
