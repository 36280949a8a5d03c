//! policy-runtime for C. `include/policy.h` documents each function.
//!
//! Every function's safety rests on that header's rules: pointers are valid for their lengths,
//! buffers do not overlap, and a policy's file and memory outlive it.

#![no_std]
#![allow(clippy::missing_safety_doc, reason = "one contract, above, holds for all")]

mod flash;
mod policy;
mod status;
mod update;

/// Memory that C declares as an array of pointers, and that is empty while it is all zeros.
#[repr(C)]
pub struct Opaque<T> {
    is_filled: usize,
    value: core::mem::MaybeUninit<T>,
}

impl<T> Opaque<T> {
    const EMPTY: Self = Self { is_filled: 0, value: core::mem::MaybeUninit::uninit() };

    const fn fits(pointers: usize) -> bool {
        size_of::<Self>() <= pointers * size_of::<usize>() && align_of::<Self>() <= align_of::<usize>()
    }

    fn fill(&mut self, value: T) {
        self.value.write(value);
        self.is_filled = 1;
    }

    fn get(&self) -> Option<&T> {
        // SAFETY: only `fill` sets the flag, after it has written the value.
        (self.is_filled == 1).then(|| unsafe { self.value.assume_init_ref() })
    }

    fn with(&mut self, work: impl FnOnce(&mut T) -> Result<(), status::Status>) -> status::Status {
        if self.is_filled != 1 {
            return status::Status::NotLoaded;
        }
        // SAFETY: as in `get`.
        work(unsafe { self.value.assume_init_mut() }).err().unwrap_or(status::Status::Ok)
    }
}

/// C may pass NULL for an empty buffer, which Rust's slices do not allow.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the header's rules.
    if start.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(start, count) } }
}

unsafe fn slice_mut<'a, T>(start: *mut T, count: usize) -> &'a mut [T] {
    // SAFETY: the header's rules.
    if start.is_null() { &mut [] } else { unsafe { core::slice::from_raw_parts_mut(start, count) } }
}

/// Loading and acting cannot come here. Anything else stops in the application's fault handler.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: an undefined instruction only traps.
    unsafe {
        #[cfg(target_arch = "arm")]
        core::arch::asm!("udf #0", options(noreturn));
        #[cfg(target_arch = "riscv32")]
        core::arch::asm!("unimp", options(noreturn));
    }
}
