//! Bounds the memory and the time that a file can ask for.

use anyhow::{Result, ensure};

use super::MAX_IMAGE_VALUES;

/// The layers may take this many multiplications for one observation. That is far beyond any microcontroller, and can be
/// verified in seconds.
const MAX_PRODUCTS: usize = 1 << 28;
const MAX_VALUES: usize = 1 << 25;
/// Joining dense layers may take this many multiplications, which is a few seconds.
const MAX_WORK: usize = 1 << 32;

/// What a network has taken so far.
#[derive(Default)]
pub(crate) struct Budget {
    values: usize,
    products: usize,
    work: usize,
}

impl Budget {
    /// Counts one tensor.
    pub(crate) fn add_tensor(&mut self, values: usize) -> Result<()> {
        self.values = self.values.saturating_add(if values > MAX_IMAGE_VALUES { usize::MAX } else { values });
        self.check()
    }

    pub(crate) fn add_values(&mut self, values: usize) -> Result<()> {
        self.values = self.values.saturating_add(values);
        self.check()
    }

    pub(crate) fn add_products(&mut self, products: usize) -> Result<()> {
        self.products = self.products.saturating_add(products);
        self.check()
    }

    /// Counts multiplications that are done once, in reading.
    pub(crate) fn add_work(&mut self, products: usize) -> Result<()> {
        self.work = self.work.saturating_add(products);
        ensure!(
            self.work <= MAX_WORK,
            "joining its dense layers takes more than the limit of {MAX_WORK} products"
        );
        Ok(())
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.values <= MAX_VALUES && self.products <= MAX_PRODUCTS,
            "the limits are {MAX_IMAGE_VALUES} values in a picture, {MAX_VALUES} in all of them, and {MAX_PRODUCTS} products"
        );
        Ok(())
    }
}
