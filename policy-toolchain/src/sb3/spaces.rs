//! Gym's spaces, as pickles hold them.

use anyhow::{Context, Result, bail, ensure};
use simulator::Field;

use super::numpy::{array, numbers, shape};
use super::pickle::Node;
use crate::foreign::{MAX_IMAGE_VALUES, MAX_LAYER_WIDTH};

/// Many spaces write the largest float for a bound that is missing.
const UNBOUNDED: f64 = 1e30;

/// A space that holds no other spaces.
pub(super) struct Part {
    /// The space's key, if it is part of a dictionary.
    pub key: Option<String>,
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// Whether Stable-Baselines3 takes it for an image, which then has its channels first.
    pub is_image: bool,
    /// One field for each of its values. They have no names yet.
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Box,
    IntegerBox,
    /// The space is `Discrete` or `MultiDiscrete`.
    Choices {
        starts_at_zero: bool,
    },
    Binary,
}

impl Part {
    /// Returns how many of the network's inputs stand for it.
    pub(super) fn width(&self) -> usize {
        width(&self.fields)
    }
}

pub(super) fn width(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.domain.width()).sum()
}

/// Names a part's fields as those of a Python environment are named. `side` is "observation" or "action".
pub(super) fn named(mut fields: Vec<Field>, key: Option<&str>, side: &str) -> Vec<Field> {
    let is_alone = fields.len() == 1;
    for (index, field) in fields.iter_mut().enumerate() {
        field.name = match key {
            Some(key) if is_alone => key.into(),
            key => format!("{}_{index}", key.unwrap_or(side)),
        };
    }
    fields
}

/// Reads a space as its parts, one for each key of a dictionary. `side` is "observation" or "action", for messages.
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
    let mut totals = [0; 2];
    let part = |(key, space): (Option<&str>, Node)| {
        let part = part(space, key).with_context(|| format!("cannot read its {side} space"))?;
        // A box with three axes may be read by convolutions.
        let kind = usize::from(part.shape.len() == 3);
        let limit = [MAX_LAYER_WIDTH, MAX_IMAGE_VALUES][kind];
        totals[kind] += part.width();
        ensure!(totals[kind] <= limit, "its {side} space is over the limit of {limit} values");
        Ok(part)
    };
    members.into_iter().map(part).collect()
}

fn part(space: Node, key: Option<&str>) -> Result<Part> {
    let (class, _) = space.call().context("it is no space")?;
    let values = |name| space.get(name).and_then(array).with_context(|| format!("it has no `{name}`"));
    let shape = space.get("_shape").or(space.get("shape")).map(shape).unwrap_or_default();
    let size = shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
    let limit = if shape.len() == 3 { MAX_IMAGE_VALUES } else { MAX_LAYER_WIDTH };
    ensure!(size <= limit, "it is over the limit of {limit} values");
    let mut is_image = false;
    let bound = |value: f64| {
        if value.abs() < UNBOUNDED { value as f32 } else { f64::INFINITY.copysign(value) as f32 }
    };
    let (kind, fields): (_, Vec<_>) = match class {
        "Box" => {
            let lows = values("low")?;
            let highs = values("high")?;
            ensure!(lows.values.len() == size, "it is empty, or its values do not have its shape");
            let are_all = |bounds: &[f64], wanted: f64| bounds.iter().all(|&bound| bound == wanted);
            is_image = shape.len() == 3
                && lows.kind == "u1"
                && are_all(&lows.values, 0.0)
                && are_all(&highs.values, 255.0);
            let kind = if lows.kind.starts_with('f') { Kind::Box } else { Kind::IntegerBox };
            let bounds = lows.values.into_iter().zip(highs.values);
            (kind, bounds.map(|(low, high)| Field::continuous("", "", bound(low), bound(high))).collect())
        }
        "Discrete" | "MultiDiscrete" => {
            let counts = values(if class == "Discrete" { "n" } else { "nvec" })?.values;
            ensure!(
                counts.iter().all(|count| (1.0..=MAX_LAYER_WIDTH as f64).contains(count)),
                "it must have from 1 to {MAX_LAYER_WIDTH} choices"
            );
            let starts = space.get("start").and_then(numbers).unwrap_or_default();
            let kind = Kind::Choices { starts_at_zero: starts.iter().all(|&start| start == 0.0) };
            (kind, counts.into_iter().map(|choices| Field::discrete("", choices as u32)).collect())
        }
        "MultiBinary" => (Kind::Binary, vec![Field::continuous("", "", 0.0, 1.0); size]),
        _ => bail!(
            "it is a {}, and only Box, Discrete, MultiDiscrete and MultiBinary work",
            class.escape_debug()
        ),
    };
    ensure!(size > 0 && fields.len() == size, "it is empty, or its values do not have its shape");
    Ok(Part { key: key.map(str::to_owned), kind, shape, is_image, fields })
}
