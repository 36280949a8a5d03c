//! NumPy's arrays and Gym's spaces, as pickles hold them.

use anyhow::{Context, Result, bail, ensure};
use simulator::Field;

use super::pickle::Node;
use crate::import::WIDEST_LAYER;

/// Many spaces write the largest float for a bound that is missing.
const UNBOUNDED: f64 = 1e30;

/// The values of an array, of a NumPy scalar, or of a plain number.
pub(super) fn numbers(node: Node) -> Option<Vec<f64>> {
    let Some((function, arguments)) = node.call() else { return Some(vec![node.number()?]) };
    let (kind, data) =
        match (function, &arguments[..], &node.state().map(Node::items).unwrap_or_default()[..]) {
            ("_reconstruct", _, &[_, _, kind, _, data]) | ("scalar", &[kind, data], _) => (kind, data),
            ("_frombuffer", &[data, kind, ..], _) => (kind, data),
            _ => return None,
        };
    let (kind, bytes) = (kind.call()?.1.first()?.text()?, data.bytes()?);
    macro_rules! each {
        ($kind:ty) => {
            bytes
                .as_chunks()
                .0
                .iter()
                .take(WIDEST_LAYER + 1)
                .map(|bytes| <$kind>::from_le_bytes(*bytes) as f64)
                .collect()
        };
    }
    Some(match kind {
        "f4" => each!(f32),
        "f8" => each!(f64),
        "i1" => each!(i8),
        "i2" => each!(i16),
        "i4" => each!(i32),
        "i8" => each!(i64),
        "b1" | "u1" => each!(u8),
        _ => return None,
    })
}

/// A space that holds no other spaces.
pub(super) struct Part {
    /// Its key, if it is in a dictionary.
    pub key: Option<String>,
    pub fields: Vec<Field>,
    pub is_binary: bool,
}

/// `side` is "observation" or "action". Fields are named as those of a Python environment are.
pub(super) fn space(node: Node, side: &str) -> Result<Vec<Part>> {
    let members = match node.call() {
        Some(("Dict", _)) => node
            .get("spaces")
            .map(Node::entries)
            .unwrap_or_default()
            .into_iter()
            .map(|(key, space)| (Some(key), space))
            .collect(),
        _ => vec![(None, node)],
    };
    let mut total = 0;
    let part = |(key, space): (Option<&str>, Node)| {
        let mut part = part(space, key).with_context(|| format!("cannot read its {side} space"))?;
        total += part.fields.iter().map(|field| field.domain.width()).sum::<usize>();
        ensure!(total <= WIDEST_LAYER, "its {side} space is over the limit of {WIDEST_LAYER} values");
        let is_alone = part.fields.len() == 1;
        for (index, field) in part.fields.iter_mut().enumerate() {
            field.name = match key {
                Some(key) if is_alone => key.into(),
                key => format!("{}_{index}", key.unwrap_or(side)),
            };
        }
        Ok(part)
    };
    members.into_iter().map(part).collect()
}

fn part(space: Node, key: Option<&str>) -> Result<Part> {
    let (kind, _) = space.call().context("it is no space")?;
    let values = |name| space.get(name).and_then(numbers).with_context(|| format!("it has no `{name}`"));
    let shape: Vec<f64> = space
        .get("_shape")
        .or(space.get("shape"))
        .map(Node::items)
        .into_iter()
        .flatten()
        .filter_map(numbers)
        .flatten()
        .collect();
    let bound = |value: f64| {
        if value.abs() < UNBOUNDED { value as f32 } else { f64::INFINITY.copysign(value) as f32 }
    };
    let fields = match kind {
        "Box" => {
            let (lows, highs) = (values("low")?, values("high")?);
            ensure!(
                shape.len() != 3 || highs.iter().any(|&high| high != 255.0),
                "it is an image, which cannot be imported"
            );
            lows.into_iter()
                .zip(highs)
                .map(|(low, high)| Field::continuous("", "", bound(low), bound(high)))
                .collect()
        }
        "Discrete" | "MultiDiscrete" => {
            let counts = values(if kind == "Discrete" { "n" } else { "nvec" })?;
            counts.into_iter().map(|choices| Field::discrete("", choices as u32)).collect()
        }
        "MultiBinary" => {
            let count = shape.iter().product::<f64>().min(WIDEST_LAYER as f64 + 1.0);
            vec![Field::continuous("", "", 0.0, 1.0); count as usize]
        }
        _ => bail!(
            "it is a {}, and only Box, Discrete, MultiDiscrete and MultiBinary work",
            kind.escape_debug()
        ),
    };
    Ok(Part { key: key.map(str::to_owned), fields, is_binary: kind == "MultiBinary" })
}
