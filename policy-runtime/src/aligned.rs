//! Aligns a policy file in memory.

/// Puts bytes on a multiple of four, as [`Policy::load`](crate::Policy::load) needs them.
///
/// ```
/// use policy_runtime::{Aligned, Policy};
///
/// let received = include_bytes!("../../models/LunarLander-v2.policy");
/// let mut buffer = Aligned([0; 16 * 1024]);
/// buffer.0[..received.len()].copy_from_slice(received);
/// Policy::<8, 1, 1024>::load(&buffer.0[..received.len()])?.self_test()?;
/// # Ok::<(), policy_runtime::Error>(())
/// ```
#[repr(C, align(4))]
pub struct Aligned<T: ?Sized>(pub T);
