//! Finds the deterministic action among a graph's outputs, by the exporters' conventions.

use anyhow::{Result, bail, ensure};
use simulator::internal::suggestion;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, NodeProto, ValueInfoProto};

use super::operators::{self, COPIES, MOVES, RECURRENT, operand};
use super::sampling::is_random;
use super::states::Pair;
use super::wires::{ancestors, declared, declared_shape, descendants, has_word, makes_any, true_inputs};

const MAX_OUTPUTS: usize = 100;
/// An output with one of these words in its name is not the action.
const OTHER_THINGS: &[&str] = &[
    "value",
    "values",
    "vf",
    "critic",
    "std",
    "stddev",
    "logstd",
    "sigma",
    "logprob",
    "logp",
    "neglogp",
    "entropy",
    "state",
    "states",
    "hidden",
    "recurrent",
    "memory",
];
const ACTIONS: &[&str] = &["action", "actions"];
const MEANS: &[&str] = &["mu", "mean"];

type Test<'a> = &'a dyn Fn(&ValueInfoProto) -> bool;

/// Returns the outputs that make the action, in turn. `wanted` may name several, with commas between them.
pub(super) fn choose(graph: &GraphProto, wanted: Option<&str>, states: &[Pair]) -> Result<Vec<String>> {
    let names = || graph.output.iter().map(|output| output.name.as_str());
    ensure!(
        (1..=MAX_OUTPUTS).contains(&graph.output.len()),
        "the graph must have from 1 to {MAX_OUTPUTS} outputs"
    );
    if let Some(wanted) = wanted {
        let is_known = |wanted: &str| names().any(|name| name == wanted);
        let all: Vec<&str> = if is_known(wanted) { vec![wanted] } else { wanted.split(',').collect() };
        for (index, wanted) in all.iter().enumerate() {
            ensure!(!all[..index].contains(wanted), "--output names `{wanted}` twice");
            ensure!(is_known(wanted), "the graph has no output `{wanted}`; {}", suggestion(wanted, names()));
        }
        return Ok(all.into_iter().map(Into::into).collect());
    }
    let is_wide = |output: &ValueInfoProto| {
        declared_shape(output).is_none_or(|shape| shape.iter().any(|&size| size > 1))
    };
    let is_index = |output: &ValueInfoProto| {
        declared(output).is_some_and(|tensor| tensor.elem_type == DataType::Int64 as i32)
    };
    let is_named = |output: &ValueInfoProto| has_word(output, ACTIONS) || has_word(output, MEANS);
    let is_sampled = |output: &ValueInfoProto| passes_through(graph, output, is_random);
    // A sample gives way to its mean or its logits, but not to its deviation, or to an estimate of something else.
    let has_stand_in = |sample: &ValueInfoProto| {
        let keeps_meaning =
            |node: &NodeProto| !operators::is(node, &[&["Mul", "Exp", "Softplus", "Gemm", "MatMul", "Conv"]]);
        graph.output.iter().filter(|other| !is_sampled(other) && is_computed(graph, other)).any(|other| {
            is_named(other)
                || has_word(other, &["deterministic", "logits"])
                || descendants(graph, [other.name.as_str()], keeps_meaning).contains(sample.name.as_str())
        })
    };
    let by_name: [Test; 8] = [
        &|output| is_computed(graph, output),
        &|output| !is_state(graph, output) && states.iter().all(|state| state.output != output.name),
        &|output| !has_word(output, OTHER_THINGS) && !is_log_probability(output) || is_q_value(output),
        &|output| !is_sampled(output) || !has_stand_in(output),
        &|output| has_word(output, &["deterministic"]),
        &|output| ACTIONS.contains(&output.name.to_lowercase().as_str()),
        &|output| has_word(output, MEANS),
        &|output| has_word(output, ACTIONS),
    ];
    let by_form: [Test; 3] = [
        &is_index,
        // A critic has one output.
        &is_wide,
        // Stable-Baselines3 gives the action, its value, and its log-probability as a sum.
        &|output| match &graph.output[..] {
            [first, _, third] => {
                first == output && passes_through(graph, third, |node| node.op_type == "ReduceSum")
            }
            _ => false,
        },
    ];
    let of_kind = |kind: &str| {
        let own = graph.output.iter().filter(|output| {
            has_word(output, &[kind]) && has_word(output, ACTIONS) && is_computed(graph, output)
        });
        narrowed(own.collect(), &by_name)
    };
    // ML-Agents gives each kind of action an output of its own.
    if let ([continuous], [discrete]) = (&of_kind("continuous")[..], &of_kind("discrete")[..]) {
        return Ok(vec![continuous.name.clone(), discrete.name.clone()]);
    }
    let mut candidates = narrowed(graph.output.iter().collect(), &by_name);
    // Two that are named as actions, such as a continuous and a discrete one, are both wanted.
    if !candidates.iter().all(|output| is_named(output)) {
        candidates = narrowed(candidates, &by_form);
    }
    // A single number that is left only because a wider output has a doubtful name may well be the critic's.
    if matches!(candidates[..], [only] if !is_named(only) && !is_wide(only) && !is_index(only)) {
        candidates.extend(
            graph
                .output
                .iter()
                .filter(|output| is_wide(output) && is_computed(graph, output) && !is_state(graph, output)),
        );
    }
    let [only] = candidates[..] else {
        let shown = |output: &&ValueInfoProto| {
            let shape = declared_shape(output).map_or(String::new(), |shape| format!(" {shape:?}"));
            format!("`{}`{shape}", output.name.escape_debug())
        };
        let candidates: Vec<String> = candidates.iter().map(shown).collect();
        bail!(
            "it is not clear which output is the action: choose one of {} with --output",
            candidates.join(", ")
        );
    };
    Ok(vec![only.name.clone()])
}

/// Applies the tests in turn. Each drops the outputs that fail it, unless all do.
fn narrowed<'a>(mut candidates: Vec<&'a ValueInfoProto>, tests: &[Test]) -> Vec<&'a ValueInfoProto> {
    for test in tests {
        if candidates.iter().any(|output| test(output)) {
            candidates.retain(|output| test(output));
        }
    }
    candidates
}

fn is_log_probability(output: &ValueInfoProto) -> bool {
    has_word(output, &["log"]) && has_word(output, &["prob", "probs"])
}

fn is_q_value(output: &ValueInfoProto) -> bool {
    has_word(output, &["q"])
}

/// Returns whether an output is computed from the inputs, and is neither a constant, such as a version, nor a
/// copy of an input.
fn is_computed(graph: &GraphProto, output: &ValueInfoProto) -> bool {
    let needed = ancestors(graph, [output.name.as_str()], true);
    true_inputs(graph).iter().any(|input| needed.contains(input.name.as_str()))
        && passes_through(graph, output, |node| !operators::is(node, &[COPIES, MOVES, &["Constant"]]))
}

/// Returns whether an output is a hidden state: what a recurrent layer gave, and no other layer has read.
fn is_state(graph: &GraphProto, output: &ValueInfoProto) -> bool {
    let mut wire = output.name.as_str();
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|made| made == wire) {
            if !operators::is(node, &[COPIES, MOVES]) {
                return operators::is(node, &[RECURRENT]);
            }
            wire = operand(node, 0);
        }
    }
    false
}

fn passes_through(graph: &GraphProto, output: &ValueInfoProto, test: impl Fn(&NodeProto) -> bool) -> bool {
    let needed = ancestors(graph, [output.name.as_str()], true);
    graph.node.iter().any(|node| makes_any(node, &needed) && test(node))
}
