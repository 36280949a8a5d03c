//! Recognises RLlib's checkpoints by their names. They are pickles, which only RLlib can make sense of.

use std::path::Path;

use anyhow::{Result, ensure};

const MARKS: [&str; 5] =
    [".is_checkpoint", ".tune_metadata", "rllib_checkpoint.json", "algorithm_state.pkl", "policy_state.pkl"];

/// Fails if `path` is RLlib's: one of a checkpoint's files, its folder, or the folder of a trial or an experiment.
pub(super) fn refuse(path: &Path) -> Result<()> {
    ensure!(
        !is_marked(path, 3) && !path.with_added_extension("tune_metadata").exists(),
        "it is an RLlib checkpoint, which only RLlib can read. Export its network to ONNX, run \
         `policy import FILE.onnx --env ID -o FILE.policy`, and add that file"
    );
    Ok(())
}

fn is_marked(path: &Path, depth: u8) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if !path.is_dir() {
        let is_numbered =
            name.strip_prefix("checkpoint-").is_some_and(|number| number.parse::<u64>().is_ok());
        return path.exists() && (is_numbered || MARKS.iter().any(|mark| name.ends_with(mark)));
    }
    depth > 0
        && path.read_dir().into_iter().flatten().flatten().any(|entry| is_marked(&entry.path(), depth - 1))
}
