//! A 1 kHz timer interrupt reads the sensors, acts, and falls back to a safe output on any error.
//!
//! `read_sensors` and `drive` stand in for your hardware. The program stops after one second.

#![no_std]
#![no_main]

use core::cell::RefCell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use cortex_m::interrupt::{self, Mutex};
use cortex_m::peripheral::syst::SystClkSource;
use policy_runtime::{Error, Policy, include_policy};

type Lander = Policy<'static, 8, 1, 256>;

const CORE_HZ: u32 = 25_000_000;
const LOOP_HZ: u32 = 1000;
const ENGINES_OFF: [f32; 1] = [0.0];

/// Passes the policy from `main` to the interrupt, which then owns it and needs no lock.
static HANDOVER: Mutex<RefCell<Option<Lander>>> = Mutex::new(RefCell::new(None));
static TICKS: AtomicU32 = AtomicU32::new(0);
static FALLBACKS: AtomicU32 = AtomicU32::new(0);
static BURNS: AtomicU32 = AtomicU32::new(0);

#[cortex_m_rt::exception]
fn SysTick() {
    static mut LANDER: Option<Lander> = None;
    if LANDER.is_none() {
        *LANDER = interrupt::free(|section| HANDOVER.borrow(section).take());
    }

    let tick = TICKS.fetch_add(1, Relaxed) + 1;
    let action =
        LANDER.as_mut().zip(read_sensors(tick)).and_then(|(lander, sensors)| lander.act(&sensors).ok());
    if action.is_none() {
        FALLBACKS.fetch_add(1, Relaxed);
        // A history or a memory has now missed a step, and the safe output was not the policy's own action.
        if let Some(lander) = LANDER {
            lander.reset();
        }
    }
    drive(action.unwrap_or(ENGINES_OFF));
    if tick == LOOP_HZ {
        defmt::info!("{} ticks: {} burns, {} fallbacks", tick, BURNS.load(Relaxed), FALLBACKS.load(Relaxed));
        firmware::emulator::exit(0);
    }
}

/// A fast fall. Now and then the bus fails, or a sensor gives a NaN.
fn read_sensors(tick: u32) -> Option<[f32; 8]> {
    let height = if tick % 100 == 25 { f32::NAN } else { 0.3 };
    (!tick.is_multiple_of(250)).then_some([0.0, height, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0])
}

fn drive(action: [f32; 1]) {
    BURNS.fetch_add((action != ENGINES_OFF).into(), Relaxed);
}

fn load() -> Result<Lander, Error> {
    let mut lander: Lander = include_policy!("../../../models/LunarLander-v2.policy")?;
    lander.self_test()?;
    Ok(lander)
}

#[firmware::entry]
fn main() -> ! {
    // With no policy the loop still runs, and holds the safe output.
    let lander = load().inspect_err(|error| defmt::error!("the policy is unusable: {}", error)).ok();
    interrupt::free(|section| *HANDOVER.borrow(section).borrow_mut() = lander);

    let mut timer = defmt::unwrap!(cortex_m::Peripherals::take()).SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(CORE_HZ / LOOP_HZ - 1);
    timer.clear_current();
    timer.enable_interrupt();
    timer.enable_counter();
    loop {
        cortex_m::asm::wfi();
    }
}
