//! A damaged file gives an error, and never a panic.

use std::io::{Cursor, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use policy_toolchain::internal::{Cell, Import};
use policy_toolchain::{Activation, FloatPolicy, Head, ReadOptions, Silent, Window, export_onnx};
use prost::Message;
use serde_json::{Value, json};
use simulator::{Field, Image, Spec};
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto};
use zip::write::SimpleFileOptions;

const EXTREMES: [i64; 6] = [0, -1, 1 << 20, 1 << 32, i64::MAX, i64::MIN];

/// Reads a file as far as its float policy, and returns any error with its causes.
fn read(bytes: &[u8]) -> Result<(), String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let import = Import::read(file.path(), &ReadOptions::default(), None, &Silent);
    let policy = import.and_then(|import| import.for_recording(None, [None; 2], Default::default()));
    policy.map(drop).map_err(|error| format!("{error:#}"))
}

fn assert_refused(bytes: &[u8], cause: &str) {
    let error = read(bytes).expect_err(cause);
    assert!(error.contains(cause), "{error}");
}

fn weights(count: usize) -> Vec<f32> {
    (0..count).map(|index| (index as f32).sin()).collect()
}

fn graphs() -> [ModelProto; 2] {
    let field = |name| Field::continuous(name, "", -1.0, 1.0);
    let vector = Spec::new("", Default::default(), vec![field("x"), field("y")], vec![field("a")]);
    let recurrent = FloatPolicy::new(vector, Head::Tanh)
        .dense(weights(12), weights(6), Activation::Identity)
        .recurrent(Cell::Gru, weights(12), weights(6), None)
        .dense(weights(2), weights(1), Activation::Identity);
    let image = Spec::of_image("", Default::default(), Image::new(4, 4, 2), vec![Field::discrete("a", 2)]);
    let convolutional = FloatPolicy::new(image, Head::Argmax)
        .convolution(Window::new(3, 1, 1), weights(36), weights(2), Activation::Relu)
        .max_pool(Window::new(2, 2, 0))
        .dense(weights(16), weights(2), Activation::Identity);
    [recurrent, convolutional].map(|policy| ModelProto::decode(&export_onnx(&policy).unwrap()[..]).unwrap())
}

/// Returns every size, index and axis in a graph's constants and attributes.
fn integers(graph: &mut GraphProto) -> Vec<&mut i64> {
    let constants =
        graph.initializer.iter_mut().flat_map(|tensor| tensor.dims.iter_mut().chain(&mut tensor.int64_data));
    let attributes = graph.node.iter_mut().flat_map(|node| &mut node.attribute);
    constants
        .chain(attributes.flat_map(|attribute| attribute.ints.iter_mut().chain([&mut attribute.i])))
        .collect()
}

#[test]
fn no_size_or_index_in_a_graph_causes_a_panic() {
    for mut model in graphs() {
        read(&model.encode_to_vec()).unwrap();
        for index in 0..integers(model.graph.as_mut().unwrap()).len() {
            for extreme in EXTREMES {
                let mut damaged = model.clone();
                *integers(damaged.graph.as_mut().unwrap())[index] = extreme;
                let outcome = catch_unwind(AssertUnwindSafe(|| read(&damaged.encode_to_vec())));
                assert!(outcome.is_ok(), "integer {index} as {extreme}");
            }
        }
    }
}

#[test]
fn a_transpose_that_repeats_an_axis_is_refused() {
    let [mut model, _] = graphs();
    let nodes = &mut model.graph.as_mut().unwrap().node;
    nodes.iter_mut().find(|node| node.op_type == "Transpose").unwrap().attribute[0].ints = vec![0, 0, 2];
    assert_refused(&model.encode_to_vec(), "no order of axes");
}

#[test]
fn the_deepest_graph_is_read_on_a_thread_with_a_small_stack() {
    let [mut model, _] = graphs();
    let nodes = &mut model.graph.as_mut().unwrap().node;
    let wire = |index: usize| if index == 0 { "observation".into() } else { format!("negated_{index}") };
    let negation = |index| NodeProto {
        op_type: "Neg".into(),
        input: vec![wire(index)],
        output: vec![wire(index + 1)],
        ..NodeProto::default()
    };
    nodes
        .iter_mut()
        .flat_map(|node| &mut node.input)
        .filter(|input| *input == "observation")
        .for_each(|input| *input = wire(1900));
    nodes.splice(..0, (0..1900).map(negation));
    let reading = std::thread::Builder::new().stack_size(1 << 20).spawn(move || read(&model.encode_to_vec()));
    assert_eq!(reading.unwrap().join().unwrap(), Ok(()));
}

#[test]
fn an_empty_axis_does_not_hide_the_size_of_a_tensor() {
    let [mut model, _] = graphs();
    let tensors = &mut model.graph.as_mut().unwrap().initializer;
    let tensor = tensors.iter_mut().find(|tensor| tensor.dims.len() == 3).unwrap();
    tensor.dims = vec![1 << 62, 1 << 62, 0];
    tensor.float_data.clear();
    assert_refused(&model.encode_to_vec(), "declares the shape");
}

/// Pickle's instructions, as Python's `pickletools` lists them.
mod pickle {
    pub fn text(text: &str) -> Vec<u8> {
        [&[0x8c, text.len() as u8], text.as_bytes()].concat()
    }

    pub fn number(number: f64) -> Vec<u8> {
        [&b"G"[..], &number.to_be_bytes()].concat()
    }

    pub fn class(module: &str, name: &str) -> Vec<u8> {
        format!("c{module}\n{name}\n").into()
    }

    pub fn tuple(items: &[Vec<u8>]) -> Vec<u8> {
        [b"(", &items.concat()[..], b"t"].concat()
    }

    pub fn call(module: &str, name: &str, arguments: &[Vec<u8>]) -> Vec<u8> {
        [class(module, name), tuple(arguments), b"R".into()].concat()
    }

    pub fn dictionary(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let items: Vec<_> = entries.iter().flat_map(|(key, value)| [text(key), value.clone()]).collect();
        [b"(", &items.concat()[..], b"d"].concat()
    }

    pub fn space(name: &str, attributes: &[(&str, Vec<u8>)]) -> Vec<u8> {
        [call("gymnasium.spaces", name, &[]), dictionary(attributes), b"b".into()].concat()
    }

    pub fn whole(object: &[u8]) -> Vec<u8> {
        [b"\x80\x04", object, b"."].concat()
    }
}

fn archive(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A SAC agent with one observation, one action and one weight.
struct Agent {
    observations: Vec<u8>,
    /// The weight's offset, its two sizes and its two strides.
    layout: [f64; 5],
    clip_mean: f64,
}

fn unit_box() -> Vec<u8> {
    pickle::space("Box", &[("low", pickle::number(-1.0)), ("high", pickle::number(1.0))])
}

impl Default for Agent {
    fn default() -> Self {
        Self { observations: unit_box(), layout: [0.0, 1.0, 1.0, 1.0, 1.0], clip_mean: 2.0 }
    }
}

impl Agent {
    fn bytes(&self) -> Vec<u8> {
        use pickle::{call, class, dictionary, number, text, tuple, whole};
        let pickled =
            |object: &[u8]| -> Value { json!({ ":serialized:": BASE64_STANDARD.encode(whole(object)) }) };
        let data = json!({
            "policy_class": pickled(&class("stable_baselines3.sac.policies", "SACPolicy")),
            "policy_kwargs": { "clip_mean": self.clip_mean },
            "observation_space": pickled(&self.observations),
            "action_space": pickled(&unit_box()),
        });
        let layout = self.layout.map(number);
        let storage = tuple(&[text("storage"), class("torch", "FloatStorage"), text("0")]);
        let arguments = [storage, layout[0].clone(), tuple(&layout[1..3]), tuple(&layout[3..])];
        let tensors =
            dictionary(&[("actor.mu.0.weight", call("torch._utils", "_rebuild_tensor_v2", &arguments))]);
        let weights =
            archive(&[("archive/data.pkl", &whole(&tensors)), ("archive/data/0", &1f32.to_le_bytes())]);
        archive(&[("data", data.to_string().as_bytes()), ("policy.pth", &weights)])
    }
}

#[test]
fn an_agent_with_impossible_sizes_or_bounds_is_refused() {
    read(&Agent::default().bytes()).unwrap();
    let huge = u64::MAX as f64;
    for (layout, cause) in [
        ([huge, 1.0, 1.0, 1.0, 1.0], "does not hold the floats"),
        ([0.0, 3.0, 1.0, huge, 1.0], "does not hold the floats"),
        ([0.0, huge, huge, 1.0, 1.0], "declares the shape"),
        ([0.0, 0.0, 1.0, 1.0, 1.0], "is not a linear layer"),
    ] {
        assert_refused(&Agent { layout, ..Agent::default() }.bytes(), cause);
    }
    for choices in [0.0, -1.0, huge, f64::NAN] {
        let observations = pickle::space("Discrete", &[("n", pickle::number(choices))]);
        assert_refused(&Agent { observations, ..Agent::default() }.bytes(), "from 1 to 8192 choices");
    }
    let shape = pickle::tuple(&[huge; 3].map(pickle::number));
    let observations = pickle::space("MultiBinary", &[("_shape", shape)]);
    assert_refused(&Agent { observations, ..Agent::default() }.bytes(), "over the limit");
    assert_refused(&Agent { clip_mean: -2.0, ..Agent::default() }.bytes(), "holds no value");
}

#[test]
fn no_byte_in_an_archive_or_a_pickle_causes_a_panic() {
    let check = |bytes: &[u8], place: &str| assert!(catch_unwind(|| read(bytes)).is_ok(), "{place}");
    let whole = Agent::default().bytes();
    for (index, byte) in (0..whole.len()).flat_map(|index| [(index, 0), (index, u8::MAX)]) {
        let mut damaged = whole.clone();
        damaged[index] = byte;
        check(&damaged, &format!("byte {index} of the archive as {byte}"));
    }
    for (index, byte) in
        (0..unit_box().len()).flat_map(|index| (0..=u8::MAX).step_by(3).map(move |byte| (index, byte)))
    {
        let mut agent = Agent::default();
        agent.observations[index] = byte;
        check(&agent.bytes(), &format!("byte {index} of the pickle as {byte}"));
    }
}
