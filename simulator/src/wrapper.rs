//! What the wrappers of an environment share.

/// Implements the named methods of [`Env`](crate::Env) by calling those of `self.env`.
///
/// A wrapper that left one out would silently get the default, so each turns on `clippy::missing_trait_methods`.
#[doc(hidden)]
#[macro_export]
macro_rules! forward_to_env {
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
    (announce) => {
        fn announce(&mut self, action: &[f32]) -> Result<(), $crate::Error> {
            self.env.announce(action)
        }
    };
    (coach) => {
        fn coach(&mut self, progress: f64) {
            self.env.coach(progress);
        }
    };
    (bonus) => {
        fn bonus(&self, agent: usize) -> f64 {
            self.env.bonus(agent)
        }
    };
    (obeys) => {
        fn obeys(&self, agent: usize) -> bool {
            self.env.obeys(agent)
        }
    };
    (advice) => {
        fn advice(&self, agent: usize) -> &[f32] {
            self.env.advice(agent)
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
