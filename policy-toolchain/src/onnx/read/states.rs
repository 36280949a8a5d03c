//! Finds the outputs that come back as inputs in the next step, by the exporters' names and by the shape of the graph.

use anyhow::{Context, Result, bail, ensure};
use simulator::internal::suggestion;
use tract_onnx::pb::{GraphProto, NodeProto, ValueInfoProto};

use super::operators::{self, COPIES, FIRST_STATE, MOVES, RECURRENT, WEIGHTED, is_pointwise, operand};

use super::wires::{ancestors, declared_shape, descendants, has_word, true_inputs, words};

/// Pairing looks at the whole graph for each input and each output, so their numbers are limited.
const MAX_PAIRS_TIMES_NODES: usize = 1 << 22;
const STATE_WORDS: &[&str] = &[
    "state",
    "states",
    "hidden",
    "recurrent",
    "memory",
    "carry",
    "buffer",
    "history",
    "rnn",
    "lstm",
    "gru",
    "cell",
    "h",
    "c",
    "hx",
    "cx",
    "hn",
    "cn",
];
/// These words tell the two ends of a state apart.
const END_WORDS: &[&str] =
    &["in", "ins", "input", "out", "outs", "output", "next", "new", "updated", "prev", "previous"];

/// An output, and the input that it becomes in the next step.
#[derive(PartialEq)]
pub(super) struct Pair {
    pub input: String,
    pub output: String,
}

/// Returns the states. `known` names the input and the output of those that a converter made, and `stated` of all the
/// others, if the user has.
pub(super) fn find(
    graph: &GraphProto,
    known: &[(String, String)],
    stated: Option<&[(String, String)]>,
) -> Result<Vec<Pair>> {
    let pair = |(input, output): &(String, String)| Pair { input: input.clone(), output: output.clone() };
    let mut pairs: Vec<Pair> = known.iter().map(pair).collect();
    if let Some(stated) = stated {
        for (input, output) in stated {
            for (side, name, all) in [("input", input, &graph.input), ("output", output, &graph.output)] {
                let names = || all.iter().map(|wire| wire.name.as_str());
                ensure!(
                    names().any(|own| own == name),
                    "the graph has no {side} `{name}`; {}",
                    suggestion(name, names())
                );
            }
        }
        for (input, output) in stated {
            let (given, made) = (input.escape_debug(), output.escape_debug());
            ensure!(
                pairs.iter().all(|pair| pair.input != *input && pair.output != *output),
                "--state names `{given}` or `{made}` twice"
            );
            let is_wired = |other: &&ValueInfoProto| {
                graph.input.iter().any(|own| own.name == *input && is_of_one_cell(graph, own, other))
            };
            let wired: Vec<_> =
                graph.output.iter().filter(is_wired).map(|other| other.name.as_str()).collect();
            if let Some(other) = wired.first().filter(|_| !wired.contains(&output.as_str())) {
                bail!(
                    "the recurrent node that starts from `{given}` gives it back as `{}`, and not as `{made}`",
                    other.escape_debug()
                );
            }
            pairs.push(Pair { input: input.clone(), output: output.clone() });
        }
        return Ok(pairs);
    }
    let mut inputs = true_inputs(graph);
    let first = *inputs.first().context("the graph has no input")?;
    // An input with a value of its own may be a state that starts from it, unless the exporter lists all its weights so.
    if graph.input.len() - inputs.len() < graph.initializer.len() {
        inputs = graph.input.iter().collect();
    }
    // A buffer of past actions is named for them too.
    let may_be_state =
        |output: &&ValueInfoProto| !has_word(output, &["action", "actions"]) || has_word(output, STATE_WORDS);
    let outputs: Vec<_> = graph.output.iter().filter(may_be_state).collect();
    if inputs.len() < 2
        || graph.output.len() < 2
        || inputs.len() * outputs.len() * graph.node.len() > MAX_PAIRS_TIMES_NODES
    {
        return Ok(pairs);
    }
    type Rule<'a> = &'a dyn Fn(&ValueInfoProto, &ValueInfoProto, bool) -> bool;
    let rules: [Rule; 4] = [
        &|input, output, _| is_of_one_cell(graph, input, output),
        &|input, output, _| {
            (input != first || has_word(input, END_WORDS) && has_word(input, STATE_WORDS))
                && have_one_name(input, output)
        },
        &|input, output, _| input != first && is_carried(graph, input, output),
        &|input, output, has_others| {
            let is_named_so = [input, output].iter().any(|wire| has_word(wire, STATE_WORDS))
                || is_unnamed(input)
                || has_others && is_unnamed(output);
            input != first && is_named_so && is_computed_from(graph, input, output)
        },
    ];
    for (index, rule) in rules.into_iter().enumerate() {
        for input in &inputs {
            let is_free = |output: &&&ValueInfoProto| {
                pairs.iter().all(|pair| pair.input != input.name && pair.output != output.name)
            };
            let mut found: Vec<_> = outputs
                .iter()
                .filter(is_free)
                .filter(|output| rule(input, output, !pairs.is_empty()))
                .copied()
                .collect();
            if index >= 2 && found.len() > 1 {
                // An LSTM's output is made of its new cell state, and a later layer's state of an earlier one's.
                let later: Vec<_> = found
                    .iter()
                    .map(|output| descendants(graph, [source_of(graph, output)], |_| true))
                    .collect();
                let first = (0..found.len()).filter(|&own| {
                    (0..found.len())
                        .all(|other| other == own || !later[other].contains(found[own].name.as_str()))
                });
                found = first.map(|own| found[own]).collect();
                ensure!(
                    found.len() == 1,
                    "it is not clear which output comes back as `{}`: pass --state with each INPUT=OUTPUT, or --state none",
                    input.name.escape_debug()
                );
            }
            pairs.extend(
                found.first().map(|output| Pair { input: input.name.clone(), output: output.name.clone() }),
            );
        }
    }
    Ok(pairs)
}

fn only_moves(node: &NodeProto) -> bool {
    operators::is(node, &[COPIES, MOVES])
}

pub(super) fn has_no_layer(node: &NodeProto) -> bool {
    only_moves(node) || is_pointwise(node)
}

/// Returns the number of values that a wire declares for a batch of one.
fn sizes(wire: &ValueInfoProto) -> Option<usize> {
    declared_shape(wire).map(|shape| shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size)))
}

fn have_one_size(input: &ValueInfoProto, output: &ValueInfoProto) -> bool {
    sizes(input) == sizes(output)
}

/// Returns whether a recurrent operator starts from the input, and the output is what it ends with.
fn is_of_one_cell(graph: &GraphProto, input: &ValueInfoProto, output: &ValueInfoProto) -> bool {
    let reached = descendants(graph, [input.name.as_str()], has_no_layer);
    let ends_there = |node: &NodeProto, part: usize| {
        let results = node.output.iter().skip(2 * part).take(2 - part).map(String::as_str);
        descendants(graph, results, has_no_layer).contains(output.name.as_str())
    };
    // A flag that resets the state reaches the same operand, and has one value.
    let is_state = sizes(input) != Some(1) || have_one_size(input, output);
    let cells = graph.node.iter().filter(|node| operators::is(node, &[RECURRENT]));
    is_state
        && cells.into_iter().any(|node| {
            (0..2).any(|part| reached.contains(operand(node, FIRST_STATE + part)) && ends_there(node, part))
        })
}

/// Returns whether the two names differ only as `state_in_0` and `state_out_0` do, or `h0` and `hn`.
fn have_one_name(input: &ValueInfoProto, output: &ValueInfoProto) -> bool {
    let stem = |wire: &ValueInfoProto| {
        // PyTorch adds `.1` to a name that it has used.
        let name = wire.name.to_lowercase();
        let parts = name.trim_end_matches(".1").split(|letter: char| !letter.is_alphanumeric());
        let stem = parts.filter(|part| !END_WORDS.contains(part)).collect::<String>();
        if ["h0", "hn", "c0", "cn"].contains(&stem.as_str()) { stem[..1].to_owned() } else { stem }
    };
    let is_marked =
        [input, output].iter().any(|wire| has_word(wire, END_WORDS) || has_word(wire, STATE_WORDS));
    is_marked
        && !is_unnamed(input)
        && stem(input) == stem(output)
        && (have_one_size(input, output) || has_word(input, STATE_WORDS))
}

fn is_unnamed(wire: &ValueInfoProto) -> bool {
    wire.name.starts_with("onnx::")
        || words(&wire.name)
            .iter()
            .all(|word| ["x", "arg", "args", "input", "inputs", "output"].contains(&word.as_str()))
}

/// Returns whether the output is the input with newer values shifted in, or with a part kept by a gate.
fn is_carried(graph: &GraphProto, input: &ValueInfoProto, output: &ValueInfoProto) -> bool {
    let reaches = |pass: fn(&NodeProto) -> bool| {
        descendants(graph, [input.name.as_str()], pass).contains(output.name.as_str())
    };
    let needed = ancestors(graph, [output.name.as_str()], true);
    let takes_more = true_inputs(graph)
        .iter()
        .any(|other| other.name != input.name && needed.contains(other.name.as_str()));
    have_one_size(input, output)
        && takes_more
        && (reaches(only_moves) || reaches(has_no_layer) && is_computed_from(graph, input, output))
}

/// Returns the wire that an output is a copy or a rearrangement of.
fn source_of<'a>(graph: &'a GraphProto, output: &'a ValueInfoProto) -> &'a str {
    let moves = graph.node.iter().rev().filter(|node| only_moves(node));
    moves.fold(&output.name, |wire, node| {
        if node.output.iter().any(|made| made == wire) { operand(node, 0) } else { wire }
    })
}

/// Returns whether a layer makes the output of the input, and another output is then made of that.
fn is_computed_from(graph: &GraphProto, input: &ValueInfoProto, output: &ValueInfoProto) -> bool {
    let needed = ancestors(graph, [output.name.as_str()], true);
    let later = descendants(graph, [source_of(graph, output)], |_| true);
    have_one_size(input, output)
        && needed.contains(input.name.as_str())
        && graph.node.iter().any(|node| {
            operators::is(node, &WEIGHTED) && needed.contains(node.output.first().map_or("", String::as_str))
        })
        && graph.output.iter().any(|other| other != output && later.contains(other.name.as_str()))
}
