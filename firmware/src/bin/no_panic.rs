//! Links only if loading and acting hold no path to a panic, whatever the file and the observation.

#![no_std]
#![no_main]

use core::hint::black_box;

#[cfg(target_arch = "arm")]
use cortex_m_rt::entry;
use policy_runtime::{ActOptions, Error, Policy, Sampler};
#[cfg(target_arch = "riscv32")]
use riscv_rt::entry;
// It holds the vector table.
#[cfg(feature = "nucleo-f411re")]
use stm32f4xx_hal as _;

fn use_every_entry(file: &[u8], mask: &[bool]) -> Result<(), Error> {
    #[cfg(feature = "planted-panic")]
    black_box(file[100]);
    let mut policy = Policy::<24, 4, 1024>::load(file)?;
    let mut sampler = Sampler::new(black_box(0));
    policy.self_test()?;
    policy.reset();
    black_box(policy.act(black_box(&[0.0; 24]))?);
    black_box(policy.act_fixed(black_box(&[0; 24]))?);
    black_box(
        policy
            .act_with(black_box(&[0.0; 24]), black_box(ActOptions::new().mask(mask).sample(&mut sampler)))?,
    );
    black_box(policy.act_fixed_with(black_box(&[0; 24]), black_box(ActOptions::new()))?);
    black_box(policy.act_bytes(black_box(&[0; 24]))?);
    black_box(policy.act_bytes_with(black_box(&[0; 24]), black_box(ActOptions::new()))?);
    Ok(())
}

#[entry]
fn main() -> ! {
    loop {
        black_box(use_every_entry(black_box(&[]), black_box(&[]))).ok();
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        /// Defined nowhere.
        safe fn the_policy_runtime_can_panic() -> !;
    }
    the_policy_runtime_can_panic()
}
