//! Compares the unit that a file states with a field's.

use anyhow::{Result, ensure};
use simulator::Field;

/// Each symbol, with the other ways to write it.
const SPELLINGS: [(&str, &[&str]); 11] = [
    ("rad", &["radian", "radians", "rads"]),
    ("deg", &["degree", "degrees", "°"]),
    ("deg/s", &["dps"]),
    ("s", &["sec", "second", "seconds"]),
    ("m", &["meter", "meters", "metre", "metres"]),
    ("v", &["volt", "volts"]),
    ("a", &["amp", "amps", "ampere", "amperes"]),
    ("n", &["newton", "newtons"]),
    ("c", &["°c", "degc", "celsius"]),
    ("%", &["percent"]),
    ("", &["-"]),
];

/// Fails if both units are known and differ. Nothing is converted, as the chip would not convert either.
pub(super) fn check_unit(stated: &str, field: &Field) -> Result<()> {
    let Field { name, unit, .. } = field;
    ensure!(
        symbol(stated).is_empty() || symbol(unit).is_empty() || is_same_unit(stated, unit),
        "`{name}` is in {stated:.40}, and the policy takes it in {unit}: convert the values, and write the unit as {unit}"
    );
    Ok(())
}

pub(super) fn is_same_unit(left: &str, right: &str) -> bool {
    symbol(left) == symbol(right)
}

/// Normalises a unit's spelling, so that `Radians / sec` becomes `rad/s`, and `m/s²` becomes `m/s2`.
fn symbol(unit: &str) -> String {
    let unit = unit.to_lowercase().replace(" per ", "/").replace('²', "2").replace(['µ', 'μ'], "u");
    let unit = unit.replace([' ', '^', '*', '·'], "").replace(',', ".");
    let part = |part| {
        SPELLINGS.iter().find(|(_, spellings)| spellings.contains(&part)).map_or(part, |(symbol, _)| symbol)
    };
    unit.split('/').map(part).collect::<Vec<_>>().join("/")
}
