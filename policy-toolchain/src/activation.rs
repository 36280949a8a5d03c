//! The activation functions.

/// The function that follows a layer.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Activation {
    /// The identity, which changes nothing.
    Identity,
    /// The rectifier, `max(x, 0)`.
    Relu,
    /// The leaky rectifier: `x`, times this slope where it is negative.
    LeakyRelu(f32),
    /// The hyperbolic tangent.
    Tanh,
    /// The logistic function, `1 / (1 + exp(-x))`.
    Sigmoid,
    /// The exponential linear unit: `x`, or this factor times `exp(x) - 1` where `x` is negative.
    Elu(f32),
    /// SiLU, which is `x` times its sigmoid.
    Swish,
    /// The smooth rectifier, `ln(1 + exp(x))`.
    Softplus,
    /// Mish, which is `x` times the tanh of its softplus.
    Mish,
    /// The exact GELU, which is `x` times the standard normal distribution's cumulative probability at `x`.
    Gelu,
    /// The softsign, `x / (1 + |x|)`.
    Softsign,
    /// The exponential function.
    Exp,
}

impl Activation {
    #[inline]
    pub(crate) fn apply(self, x: f64) -> f64 {
        match self {
            Self::Relu if x < 0.0 => 0.0,
            Self::LeakyRelu(slope) if x < 0.0 => f64::from(slope) * x,
            Self::Elu(factor) if x < 0.0 => f64::from(factor) * libm::expm1(x),
            Self::Identity | Self::Relu | Self::LeakyRelu(_) | Self::Elu(_) => x,
            Self::Tanh => libm::tanh(x),
            Self::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
            Self::Swish => x / (1.0 + libm::exp(-x)),
            Self::Softplus => x.max(0.0) + libm::log1p(libm::exp(-x.abs())),
            Self::Mish => x * libm::tanh(Self::Softplus.apply(x)),
            Self::Gelu => 0.5 * x * libm::erfc(-x / std::f64::consts::SQRT_2),
            Self::Softsign => x / (1.0 + x.abs()),
            Self::Exp => libm::exp(x),
        }
    }

    /// Returns whether the runtime needs a lookup table for this function. The dense kernels apply the others
    /// themselves.
    pub(crate) fn needs_table(self) -> bool {
        !matches!(self, Self::Identity | Self::Relu)
    }

    /// Returns the magnitude past which the function changes by less than one 16-bit level, if there is one.
    pub(crate) fn flat_beyond(self) -> Option<f64> {
        match self {
            Self::Tanh => Some(6.0),
            Self::Sigmoid => Some(12.0),
            _ => None,
        }
    }
}
