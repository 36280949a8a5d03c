//! This stands for a user's firmware, which knows only the packaged runtime.

#![no_std]
#![no_main]

use core::hint::black_box;

use policy_runtime::{Policy, include_policy};

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    let mut lander: Policy<8, 1, 256> = include_policy!("../../lander.policy").unwrap();
    loop {
        black_box(lander.act(&black_box([0.0; 8]))).unwrap();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
