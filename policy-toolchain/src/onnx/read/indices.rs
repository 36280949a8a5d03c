//! Checks the axes and the indices that a node is given. tract trusts them, and panics or loops on bad ones.

use anyhow::{Result, ensure};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::Tensor;

use super::operators::attribute;

/// Fails if the node has a `perm` that does not name each axis once.
pub(super) fn check_permutation(node: &NodeProto) -> Result<()> {
    let Some(given) = attribute(node, "perm").map(|perm| &perm.ints) else { return Ok(()) };
    let mut sorted = given.clone();
    sorted.sort_unstable();
    ensure!(sorted.into_iter().eq(0..given.len() as i64), "`perm` is {given:?}, which is no order of axes");
    Ok(())
}

/// Fails on an axis or an index that the node's first operand does not have.
pub(super) fn check_indices(node: &NodeProto, operands: &[Option<Tensor>]) -> Result<()> {
    let Some(Some(data)) = operands.first() else { return Ok(()) };
    let integers = |index: usize| -> Result<Vec<i64>> {
        let Some(Some(tensor)) = operands.get(index) else { return Ok(Vec::new()) };
        Ok(tensor.cast_to::<i64>()?.try_as_plain_ram()?.as_slice()?.to_vec())
    };
    let operator = node.op_type.as_str();
    let mut axes = match operator {
        "Slice" => integers(3)?,
        "Squeeze" | "Unsqueeze" => integers(1)?,
        _ if operator.starts_with("Reduce") => integers(1)?,
        _ => Vec::new(),
    };
    axes.extend(attribute(node, "axes").iter().flat_map(|axes| &axes.ints));
    axes.extend(attribute(node, "axis").map(|axis| axis.i));
    let rank = match operator {
        "Unsqueeze" => data.rank() + axes.len(),
        "Flatten" => data.rank() + 1,
        _ => data.rank(),
    };
    let is_within = |index: &i64, size: usize| (-(size as i64)..size as i64).contains(index);
    let shape = data.shape();
    ensure!(
        axes.iter().all(|axis| is_within(axis, rank)),
        "it names the axes {axes:?} of the shape {shape:?}"
    );
    let is_valid = match operator {
        "Gather" if rank > 0 => {
            let size = shape[axes.first().map_or(0, |axis| axis.rem_euclid(rank as i64) as usize)];
            integers(1)?.iter().all(|index| is_within(index, size))
        }
        "Slice" => integers(4)?.iter().all(|&step| step != 0 && i32::try_from(step).is_ok()),
        "Transpose" => attribute(node, "perm").is_none_or(|perm| perm.ints.len() == rank),
        _ => true,
    };
    ensure!(is_valid, "its indices do not fit the shape {shape:?}");
    Ok(())
}
