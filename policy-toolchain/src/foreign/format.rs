//! Tells from a file's contents what it is, and names the way in for those that cannot be imported.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Result, bail};

use super::Archive;

/// A kind of file that can be imported.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// ONNX has no mark of its own, so this is any file that is nothing else.
    Onnx,
    /// An agent that Stable-Baselines3 saved.
    Sb3,
    /// A module that `torch.jit.save` wrote.
    TorchScript,
    /// A TensorFlow Lite or LiteRT model.
    TfLite,
}

const CHECKPOINT: &str = "a bare PyTorch checkpoint, which holds weights and not the code that runs them: \
    load it into its model, and export that with torch.onnx.export or torch.jit.script";
const KERAS: &str = "convert it with tf.lite.TFLiteConverter or tf2onnx";

/// Each entry is a file that only one kind of archive holds, and what that kind is.
const ARCHIVES: [(&str, &str); 7] = [
    ("parameter_list", TENSORFLOW_BASELINES),
    ("parameters", TENSORFLOW_BASELINES),
    ("archive_format", EXPORTED_PROGRAM),
    ("serialized_exported_program.json", EXPORTED_PROGRAM),
    ("data.pkl", CHECKPOINT),
    ("model.weights.h5", "a Keras model: convert it with tf.lite.TFLiteConverter or tf2onnx"),
    (
        "saved_model.pb",
        "a zipped TensorFlow SavedModel: unpack it, and convert it with tf.lite.TFLiteConverter or tf2onnx",
    ),
];
const TENSORFLOW_BASELINES: &str = "an agent of the first Stable Baselines, for TensorFlow: load it there, save its policy's graph, \
    and convert that with tf2onnx";
const EXPORTED_PROGRAM: &str =
    "a program from torch.export: load it with torch.export.load, and export it with torch.onnx.export";

/// Each entry is where some bytes are, the bytes, and what a file that has them is.
const MARKS: [(usize, &[u8], &str); 11] = [
    (0, b"PLCY", "a .policy file already, which needs no import"),
    (0, b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", CHECKPOINT),
    (
        0,
        b"\x80",
        "a Python pickle, which only the code that wrote it can read: load it there, and export the policy to ONNX. \
        If it holds VecNormalize's statistics, pass it to --normalize",
    ),
    (
        0,
        b"\x89HDF",
        "an HDF5 file, such as Keras saves: convert the model with tf.lite.TFLiteConverter or tf2onnx",
    ),
    (
        0,
        b"\x93NUMPY",
        "a NumPy array, which holds no network: load it into its model, and export that to ONNX",
    ),
    (0, b"\x1f\x8b", "packed with gzip: unpack it"),
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer, and not the file that it stands for: run `git lfs pull`",
    ),
    (0, b"<!", "a web page, and not the file that the page shows: download the raw file"),
    (
        0,
        b"\x10\0\0\0\0\0\0\0",
        "a Barracuda model from Unity: import the .onnx file that ML-Agents writes beside it",
    ),
    (4, b"ORTM", "in onnxruntime's own format: import the .onnx file that it was made from"),
    (
        8,
        b"{\"",
        "a safetensors file, which holds weights and not the code that runs them: load it into its model, and export that to ONNX",
    ),
];

impl Format {
    /// Finds a file's format. Fails on one that is known to be something else.
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let is_saved_model = path.join("saved_model.pb").exists();
            bail!(
                "it is {}",
                if is_saved_model {
                    format!("a TensorFlow SavedModel: {KERAS}")
                } else {
                    "a folder: name the file in it".into()
                }
            );
        }
        let mut start = Vec::new();
        File::open(path)?.take(32).read_to_end(&mut start)?;
        let has = |at: usize, mark: &[u8]| start.get(at..).is_some_and(|rest| rest.starts_with(mark));
        if has(4, b"TFL3") {
            return Ok(Self::TfLite);
        }
        if has(0, b"PK") {
            return Self::of_archive(&Archive::open(BufReader::new(File::open(path)?))?);
        }
        // The length that a safetensors file starts with may begin with any byte, so a mark further in decides first.
        let mut marks = MARKS.iter().filter(|(at, mark, _)| has(*at, mark));
        match marks.clone().find(|(at, ..)| *at > 0).or(marks.next()) {
            Some((.., what)) => bail!("it is {what}"),
            None if path.extension().is_some_and(|extension| extension == "pb") => {
                bail!("it is a TensorFlow graph: {KERAS}")
            }
            None => Ok(Self::Onnx),
        }
    }

    fn of_archive(archive: &Archive<BufReader<File>>) -> Result<Self> {
        if archive.has("constants.pkl") {
            return Ok(Self::TorchScript);
        }
        match ARCHIVES.iter().find(|(name, _)| archive.has(name)) {
            Some((_, what)) if !archive.has("policy.pth") => bail!("it is {what}"),
            _ => Ok(Self::Sb3),
        }
    }
}
