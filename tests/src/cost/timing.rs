//! Models each instruction's cycles, from the Technical Reference Manuals of the Cortex-M0+, M3 and M4.
//!
//! Memory has no wait states, and the M0+ has the single-cycle multiplier. Where a table gives a range that depends on
//! the operands' values, this takes its middle. An instruction that an IT block skips counts as run.

use policy_toolchain::internal::Timing;

const CONDITIONS: [&str; 16] =
    ["eq", "ne", "cs", "hs", "cc", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Covers data processing, including every DSP instruction and a multiply into one register.
    Simple,
    MultiplyAdd,
    LongMultiply,
    LongMultiplyAdd,
    Divide,
    Load,
    Store,
    /// Loads or stores this many registers.
    Multiple(u64),
    /// Branches to an address that the instruction holds.
    Branch,
    Call,
    /// Jumps to an address in a register.
    Jump,
    TableBranch,
}

pub(super) struct Instruction {
    address: u32,
    bytes: u32,
    kind: Kind,
    /// The first operand, or an empty string if the instruction only sets the flags.
    destination: String,
    /// The registers that make the address of a load or a store.
    address_registers: Vec<String>,
    updates_base: bool,
}

impl Instruction {
    /// Parses a line of QEMU's disassembly, such as `0x00000470:  e92d 4ff8  push.w   {r3, r4, lr}`.
    pub(super) fn parse(line: &str) -> Self {
        let (address, rest) = line.strip_prefix("0x").and_then(|line| line.split_once(':')).unwrap();
        let mut words = rest.split_whitespace();
        let is_wide = u16::from_str_radix(words.next().unwrap(), 16).unwrap() >= 0xe800;
        let mnemonic = words.nth(is_wide.into()).unwrap().split('.').next().unwrap();
        let operands: String = words.collect();
        let within = |open, close| -> Vec<String> {
            let inside = operands.split_once(open).and_then(|(_, rest)| rest.split_once(close));
            inside.map_or(Vec::new(), |(inside, _)| inside.split(',').map(Into::into).collect())
        };
        let mut address_registers = within('[', ']');
        address_registers.retain(|operand| !operand.contains('#'));
        let destination = operands.split([',', '!']).next().unwrap().to_owned();
        let kind = kind(mnemonic, &destination, within('{', '}').len() as u64);
        if mnemonic.starts_with("ldm") || mnemonic.starts_with("stm") {
            address_registers.push(destination.clone());
        }
        Self {
            address: u32::from_str_radix(address, 16).unwrap(),
            bytes: if is_wide { 4 } else { 2 },
            kind,
            // Comparisons set only the flags.
            destination: if ["cmp", "cmn", "tst", "teq"].contains(&mnemonic) {
                String::new()
            } else {
                destination
            },
            address_registers,
            updates_base: operands.contains("]!") || operands.contains("],"),
        }
    }
}

fn kind(mnemonic: &str, destination: &str, listed: u64) -> Kind {
    let is = |names: &[&str]| {
        let mut suffixes = names.iter().filter_map(|name| mnemonic.strip_prefix(name));
        suffixes.any(|suffix| suffix.is_empty() || CONDITIONS.contains(&suffix))
    };
    match () {
        () if listed > 0 => Kind::Multiple(listed),
        () if is(&["ldrd", "strd"]) => Kind::Multiple(2),
        () if mnemonic.starts_with("ldr") => Kind::Load,
        () if mnemonic.starts_with("str") => Kind::Store,
        () if is(&["b", "cbz", "cbnz"]) => Kind::Branch,
        () if is(&["bl"]) => Kind::Call,
        () if is(&["bx", "blx"]) || destination == "pc" => Kind::Jump,
        () if is(&["tbb", "tbh"]) => Kind::TableBranch,
        () if is(&["mla", "mls"]) => Kind::MultiplyAdd,
        () if is(&["smull", "umull"]) => Kind::LongMultiply,
        () if is(&["smlal", "umlal"]) => Kind::LongMultiplyAdd,
        () if is(&["sdiv", "udiv"]) => Kind::Divide,
        () => Kind::Simple,
    }
}

pub(super) fn cycles<'a>(core: Timing, trace: impl Iterator<Item = &'a Instruction>) -> u64 {
    let mut trace = trace.peekable();
    let mut previous = None;
    let mut total = 0;
    while let Some(own) = trace.next() {
        let target = trace.peek().copied().filter(|next| next.address != own.address + own.bytes);
        total += match core {
            Timing::CortexM0Plus => on_m0_plus(own, target.is_some()),
            Timing::CortexM3 | Timing::CortexM4 => {
                on_m3_or_m4(core == Timing::CortexM3, own, previous) + refill(own, target)
            }
        };
        previous = target.is_none().then_some(own);
    }
    total
}

fn on_m0_plus(own: &Instruction, jumps: bool) -> u64 {
    match own.kind {
        Kind::Load | Kind::Store | Kind::Jump => 2,
        Kind::Multiple(registers) => registers + if jumps { 3 } else { 1 },
        Kind::Branch => 1 + u64::from(jumps),
        Kind::Call => 3,
        _ => 1,
    }
}

fn on_m3_or_m4(is_m3: bool, own: &Instruction, previous: Option<&Instruction>) -> u64 {
    let makes_address = |previous: &Instruction| own.address_registers.contains(&previous.destination);
    // No path forwards a result to the next instruction's address.
    let stall = previous.is_some_and(|previous| previous.kind == Kind::Simple && makes_address(previous));
    // A single load overlaps with the next single access, unless either updates its base.
    let overlaps = previous.is_some_and(|previous| {
        previous.kind == Kind::Load && !previous.updates_base && !own.updates_base && !makes_address(previous)
    });
    let cycles = match own.kind {
        Kind::Store if own.address_registers.len() == 1 && !own.updates_base => 1,
        Kind::Load | Kind::Store => 2 - u64::from(overlaps),
        Kind::Multiple(registers) => 1 + registers,
        Kind::TableBranch => 3,
        Kind::Divide => 7,
        Kind::MultiplyAdd if is_m3 => 2,
        Kind::LongMultiply if is_m3 => 4,
        Kind::LongMultiplyAdd if is_m3 => 5,
        _ => 1,
    };
    cycles + u64::from(stall)
}

/// Returns the cycles of a pipeline refill, the manuals' P: 0 with no jump, and otherwise 1 to 3. It is
/// shorter the earlier the target is known, and one longer if the target instruction straddles two words.
fn refill(own: &Instruction, target: Option<&Instruction>) -> u64 {
    let is_always_taken = matches!(own.kind, Kind::Call | Kind::Jump | Kind::TableBranch);
    let straddles = target.is_some_and(|target| target.bytes == 4 && target.address % 4 != 0);
    match own.kind {
        _ if target.is_none() && !is_always_taken => 0,
        Kind::Branch | Kind::Call => 1 + u64::from(straddles),
        Kind::Jump => 2 + u64::from(straddles),
        _ => 3,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(core: Timing, lines: &[&str]) -> u64 {
        let parse = |(index, line)| Instruction::parse(&format!("0x{:08x}:  6800  {line}", 2 * index));
        cycles(core, lines.iter().enumerate().map(parse).collect::<Vec<_>>().iter())
    }

    #[test]
    fn the_manuals_examples_take_their_cycles() {
        for (lines, expected) in [
            (&["ldr r0, [r1]", "ldr r1, [r2]"][..], 3),
            (&["ldr r0, [r1, r2]", "str r0, [r3, #20]"], 3),
            (&["ldr r0, [r1, r2]", "str r1, [r3, r2]"], 3),
            (&["ldr r0, [r1, r5]", "ldr r1, [r2]", "ldr r2, [r3, #4]"], 4),
            (&["ldr r0, [r1]", "ldr r2, [r0]"], 4),
            (&["adds r1, #4", "ldr r0, [r1]"], 4),
            (&["ldr r0, [r1]", "ldrd r2, r3, [r4]", "ldm r4!, {r0, r1, r2}"], 9),
        ] {
            assert_eq!(time(Timing::CortexM4, lines), expected, "{lines:?}");
        }
        assert_eq!(time(Timing::CortexM3, &["mla r0, r1, r2, r0", "smlal r0, r1, r2, r3", "bls #0x10"]), 8);
        assert_eq!(time(Timing::CortexM0Plus, &["ldr r0, [r1]", "ldr r1, [r2]", "muls r0, r1, r0"]), 5);
    }
}
