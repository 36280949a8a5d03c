//! The generator behind Gymnasium's `np_random`: PCG64, seeded through NumPy's `SeedSequence`.

use rand::Rng;
use rand_pcg::Pcg64;

pub(crate) struct NumpyRng(Pcg64);

impl NumpyRng {
    pub(crate) fn new(seed: u64) -> Self {
        let words = seed_sequence(seed).map(u128::from);
        let wide = |w: &[u128]| w[1] << 96 | w[0] << 64 | w[3] << 32 | w[2];
        Self(Pcg64::new(wide(&words[..4]), wide(&words[4..])))
    }

    pub(crate) fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let unit = (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * unit
    }
}

impl Default for NumpyRng {
    fn default() -> Self {
        Self::new(0)
    }
}

/// Spreads a seed over a pool of four words, then draws eight from the pool.
fn seed_sequence(seed: u64) -> [u32; 8] {
    let mut absorb = rolling_hash(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut absorb);
    for source in 0..4 {
        for target in (0..4).filter(|&target| target != source) {
            let kept = pool[target].wrapping_mul(0xca01_f9dd);
            let mixed = kept.wrapping_sub(absorb(pool[source]).wrapping_mul(0x4973_f715));
            pool[target] = mixed ^ mixed >> 16;
        }
    }
    let mut draw = rolling_hash(0x8b51_f9dd, 0x58f3_8ded);
    std::array::from_fn(|index| draw(pool[index % 4]))
}

/// Returns a hash whose key changes with every word that it takes.
fn rolling_hash(mut key: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let keyed = word ^ key;
        key = key.wrapping_mul(multiplier);
        let spread = keyed.wrapping_mul(key);
        spread ^ spread >> 16
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_draws_are_those_of_numpy_default_rng() {
        assert_eq!(NumpyRng::new(0).uniform(0.0, 1.0), 0.6369616873214543);
        assert_eq!(NumpyRng::new(42).uniform(0.0, 1.0), 0.7739560485559633);
    }
}
