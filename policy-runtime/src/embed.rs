//! Links a policy file into a program, and checks its sizes at compile time.

use crate::format::{MAGIC, PREAMBLE_BYTES, VERSION};
use crate::{Error, Policy};

/// Embeds a policy file and [loads](Policy::load) it. The path is relative to the calling file.
///
/// ```
/// # use policy_runtime::{Policy, include_policy};
/// let lander: Policy<8, 1, 256> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
/// ```
///
/// A policy that does not fit is a compile error, whether in its inputs,
///
/// ```compile_fail,E0308
/// # use policy_runtime::{Policy, include_policy};
/// let lander: Policy<7, 1, 256> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
/// ```
///
/// its outputs,
///
/// ```compile_fail,E0308
/// # use policy_runtime::{Policy, include_policy};
/// let lander: Policy<8, 4, 256> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
/// ```
///
/// or its scratch.
///
/// ```compile_fail,E0080
/// # use policy_runtime::{Policy, include_policy};
/// let lander: Policy<8, 1, 255> = include_policy!("../../models/LunarLander-v2.policy").unwrap();
/// ```
#[macro_export]
macro_rules! include_policy {
    ($path:expr) => {{
        static FILE: &$crate::Aligned<[u8]> = &$crate::Aligned(*::core::include_bytes!($path));
        const SIZES: [usize; 3] = $crate::internal::declared_sizes(::core::include_bytes!($path));
        $crate::Policy::<{ SIZES[0] }, { SIZES[1] }, _>::load_embedded::<{ SIZES[2] }>(&FILE.0)
    }};
}

impl<const INPUTS: usize, const OUTPUTS: usize, const SCRATCH: usize>
    Policy<'static, INPUTS, OUTPUTS, SCRATCH>
{
    #[doc(hidden)]
    pub fn load_embedded<const NEEDED: usize>(file: &'static [u8]) -> Result<Self, Error> {
        const { assert!(NEEDED <= SCRATCH, "the policy needs more scratch: `policy inspect` says how much") };
        Self::load(file)
    }
}

/// The inputs, outputs and scratch bytes that open a file's header. serde cannot run at compile time.
pub const fn declared_sizes(file: &[u8]) -> [usize; 3] {
    let (Some(&MAGIC), [_, _, _, _, a, b, c, d, ..]) = (file.first_chunk(), file) else {
        panic!("this is not a .policy file");
    };
    assert!(u32::from_le_bytes([*a, *b, *c, *d]) == VERSION, "the file needs a newer policy-runtime");
    let (mut sizes, mut size, mut bits, mut position) = ([0; 3], 0, 0, PREAMBLE_BYTES);
    while size < sizes.len() {
        sizes[size] |= (file[position] as usize & 0x7f) << bits;
        (size, bits) = if file[position] < 0x80 { (size + 1, 0) } else { (size, bits + 7) };
        position += 1;
    }
    sizes
}
