//! Kernels for the Cortex-M3, and for the cores that add the DSP instructions: the M4, M7 and M33.
//!
//! A core with Helium has dense kernels of its own, and takes the others from here.

#[cfg(not(kernel = "helium"))]
#[macro_use]
mod results;

#[cfg(not(kernel = "helium"))]
mod dense16;
#[cfg(not(kernel = "helium"))]
mod dense8;
#[cfg(dsp)]
pub(super) mod scaling;
#[cfg(all(dsp, feature = "smooth-activations"))]
pub(super) mod table;
#[cfg(feature = "convolution")]
pub(super) mod windows;

#[cfg(not(kernel = "helium"))]
pub(super) use {dense8::dense8, dense16::dense16};

#[cfg(not(kernel = "helium"))]
pub(super) fn name() -> &'static str {
    if cfg!(dsp) { "armv7em" } else { "armv7m" }
}
