//! Runs a `.policy` file: `no_std`, no heap, and the same bits on every chip.
//!
//! ```
//! use policy_runtime::{Policy, include_policy};
//!
//! // 8 observations, 1 action and 256 bytes of scratch, as `policy inspect` prints them.
//! let mut lander: Policy<8, 1, 256> = include_policy!("../../models/LunarLander-v2.policy")?;
//! let [engine] = lander.act(&[0.0, 0.3, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0])?;
//! assert_eq!(engine, 2.0, "a fast fall needs the main engine");
//! # Ok::<(), policy_runtime::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `int16-weights` (default) | dense layers with 16-bit weights |
//! | `smooth-activations` (default) | every activation but ReLU |
//! | `graph` | branches, joins, sums, products, LayerNorm and its kin, sines, and state other than a cell's |
//! | `convolution` | `graph`, and pictures, convolutions and pooling |
//! | `history` (default) | policies that remember earlier observations and actions |
//! | `one-hot` (default) | discrete observations, and discrete actions in a history |
//! | `recurrent` | GRU and LSTM cells |
//! | `update` | `Updater`, which takes a new policy in the field |
//! | `defmt` | `defmt::Format` for [`Error`] |
//! | `tract` (host only) | `TractPolicy`, which runs the same file through tract |

#![no_std]
#![deny(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("policy files are little-endian, and their weights are read in place");

#[cfg(any(feature = "encode", feature = "tract"))]
extern crate alloc;

mod aligned;
mod embed;
#[cfg(feature = "encode")]
mod encode;
#[cfg(feature = "encode")]
mod encoded;
mod error;
mod fixed;
mod format;
#[cfg(any(feature = "convolution", feature = "encode"))]
mod geometry;
mod interface;
#[allow(unsafe_code)]
mod kernels;
mod layers;
#[cfg(feature = "link")]
mod link;
mod load;
mod model;
mod options;
mod parameters;
mod policy;
mod sampler;
mod saturation;
#[cfg(feature = "tract")]
mod tract;
#[cfg(feature = "tract")]
mod tract_graph;
#[cfg(feature = "update")]
#[allow(unsafe_code)]
mod update;
#[cfg(feature = "encode")]
mod work;

pub use aligned::Aligned;
pub use error::{Error, LayerKind};
pub use options::ActOptions;
pub use policy::Policy;
pub use sampler::Sampler;
#[cfg(feature = "tract")]
pub use tract::TractPolicy;
#[cfg(feature = "update")]
pub use update::{FieldName, SlotLayout, UpdateError, Updater};

/// Shared with the other crates of this workspace, and free to change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::embed::declared_sizes;
    #[cfg(feature = "encode")]
    pub use crate::encode::*;
    #[cfg(feature = "encode")]
    pub use crate::encoded::{Encoded, words};
    pub use crate::fixed::{Number, Quad, Scale};
    pub use crate::format::{Layer, VERSION, checksum};
    #[cfg(any(feature = "convolution", feature = "encode"))]
    pub use crate::geometry::{Axis, ConvGeometry, Run};
    pub use crate::interface::{Field, Interface};
    #[cfg(feature = "encode")]
    pub use crate::kernels::interpolate;
    pub use crate::kernels::kernel_name;
    #[cfg(feature = "encode")]
    pub use crate::layers::graph::{add, affine, multiply, norm, phase};
    #[cfg(feature = "encode")]
    pub use crate::layers::pictures::grouped;
    #[cfg(any(feature = "convolution", feature = "encode"))]
    pub use crate::layers::pictures::{modulate::SHIFT_BITS, pixels::PixelFormat};
    #[cfg(any(feature = "recurrent", feature = "encode"))]
    pub use crate::layers::recurrent::{Cell, MAX_LEFT_SHIFT, SEGMENTS, TABLE_END, decisive_shift};
    #[cfg(feature = "link")]
    pub use crate::link::*;
    pub use crate::model::Model;
    pub use crate::parameters::{ActionScaling, InputScaling, Width};
    pub use crate::policy::HANDLE_BYTES;
    pub use crate::saturation::Saturations;
    #[cfg(feature = "tract")]
    pub use crate::tract::TractModel;
    #[cfg(feature = "encode")]
    pub use crate::work::{Step, Work};
}
