//! Policy files on the host.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use policy_runtime::internal::{Model, Quad, words};
use simulator::Spec;
use simulator::babyai::Role;
use simulator::internal::Setup;

use crate::fields::spelled_out;

/// What a policy is named in the folder of a run or of an agent.
pub const MODEL: &str = "model.policy";
/// The folder beside it that holds the partner it learned with.
pub const PARTNER: &str = "partner";
pub(crate) const DEFAULT_STORE: &str = "agents";
const MAX_FILE_BYTES: u64 = 256 << 20;
/// The size of C's `policy_t` on a 32-bit chip.
const C_HANDLE_BYTES: usize = 128;
/// In bytes.
const MAX_NAME_BYTES: usize = 100;

/// The bytes of a valid policy file, aligned.
#[derive(Clone, Debug)]
pub struct PolicyFile {
    words: Vec<u32>,
}

impl PolicyFile {
    /// `words` must come from the encoder, which has loaded them.
    pub(crate) fn encoded(words: Vec<u32>) -> Self {
        Self { words }
    }

    /// The folder of a run or of an agent stands for its policy, or for its receiver.
    pub fn named_by(path: &Path) -> PathBuf {
        let Ok(entries) = path.read_dir() else { return path.to_owned() };
        let is_receiver = |path: &PathBuf| path.to_string_lossy().ends_with(&ending(Role::Receiver));
        match &entries.flatten().map(|entry| entry.path()).filter(is_receiver).collect::<Vec<_>>()[..] {
            [only] if !path.join(MODEL).exists() => only.clone(),
            _ => path.join(MODEL),
        }
    }

    /// Reads and validates the file that a path [names](Self::named_by).
    pub fn read(path: &Path) -> Result<Self> {
        let (folder, path) = (path.is_dir().then_some(path), &Self::named_by(path));
        if let Some(folder) = folder.filter(|_| !path.exists()) {
            bail!(
                "cannot load {}, as {} holds no such file, nor a single pair: name one .policy file",
                path.display(),
                folder.display()
            );
        }
        let read = || -> Result<Self> {
            let bytes = read_limited(path, MAX_FILE_BYTES)?;
            let words = words(&bytes);
            Model::load(&bytemuck::cast_slice(&words)[..bytes.len()])?;
            Ok(Self { words })
        };
        let agent = Path::new(DEFAULT_STORE).join(path);
        let hint = || {
            if path.exists() || !agent.is_dir() {
                String::new()
            } else {
                format!(" (the agent is {})", agent.display())
            }
        };
        read().with_context(|| format!("cannot load {}{}", path.display(), hint()))
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// The file, ready to run.
    pub fn model(&self) -> Model<'_> {
        Model::load(self.bytes()).expect("the file was validated")
    }

    /// The environment's id and interface, with each array spelled out as `name[i]`.
    pub fn spec(&self) -> Spec {
        let model = self.model();
        let observations = model.interface.observations().flat_map(spelled_out).collect();
        let actions = model.interface.actions().flat_map(spelled_out).collect();
        Spec::new(
            model.env.lines().next().unwrap_or_default(),
            model.interface.period(),
            observations,
            actions,
        )
    }

    /// Two pictures can have the same fields, and yet other shapes.
    pub(crate) fn check_picture(&self, env: &Spec) -> Result<()> {
        let (Some(format), Some(image)) = (self.model().pixel_format(), env.image) else { return Ok(()) };
        let ours = [format.planes, format.height, format.width, format.channels].map(|size| size as usize);
        let theirs = [image.planes, image.height, image.width, image.channels];
        ensure!(
            ours == theirs,
            "its picture has the planes, rows, columns and channels {ours:?}, and the environment's {theirs:?}"
        );
        Ok(())
    }

    /// How the environment was set up when the policy was made.
    pub fn setup(&self) -> Result<Setup> {
        let (_, setup) = self.model().env.split_once('\n').unwrap_or(("", "{}"));
        serde_json::from_str(setup).context("cannot read how the policy's environment was set up")
    }

    /// The working memory that firmware declares.
    pub fn scratch_bytes(&self) -> usize {
        self.model().scratch_quads() * size_of::<Quad>()
    }

    /// The memory that C gives to `policy_load`: the scratch, and room for the self-test's action.
    pub fn c_memory_bytes(&self) -> usize {
        self.scratch_bytes() + size_of::<i32>() * self.model().outputs()
    }

    /// The RAM of a loaded policy on a 32-bit chip, without the stack. This is exact for C, and Rust takes less.
    pub fn ram_bytes(&self) -> usize {
        self.c_memory_bytes() + C_HANDLE_BYTES
    }
}

/// Fails on a name that cannot be that of a visible file in a folder.
pub fn check_is_plain(name: &str) -> Result<()> {
    let is_odd = |letter: char| letter.is_control() || ['/', '\\'].contains(&letter);
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.trim() == name
            && !name.starts_with('.')
            && !name.contains(is_odd),
        "{name:?} is not a plain name: it must have from 1 to {MAX_NAME_BYTES} bytes, with no slash, no control \
             character, no dot at its start and no space at either end"
    );
    Ok(())
}

/// What follows a pair's name in that of one of its files.
pub(crate) fn ending(role: Role) -> String {
    format!("-{role}.policy")
}

/// The id, and on a second line any setup, as JSON.
pub(crate) fn stored_env(id: &str, setup: &Setup) -> String {
    let id = id.replace('\n', " ");
    match *setup == Setup::default() {
        true => id,
        false => {
            format!("{id}\n{}", serde_json::to_string(setup).expect("a setup holds only numbers and text"))
        }
    }
}

pub(crate) fn read_limited(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A pipe has no length to go by.
    let is_small =
        file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(is_small, "it is over the limit of {} MiB", limit >> 20);
    Ok(bytes)
}

/// Without a byte-order mark, and with one kind of line ending, so that lines are counted exactly.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(&read_limited(path, MAX_FILE_BYTES)?[..])
        .read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n") + "\n")
}

/// Leaves `path` with either its old contents or all of the new, whatever stops the write.
///
/// This is for the files in a folder that the toolkit has made. A path that the user chose takes an `Output`.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    // A fixed name, so that a file left by a killed process is reused and not joined by more.
    let partial = path.with_added_extension("partial");
    let write = || {
        // The folder may be a stranger's, with a link there that leads to any of the user's files.
        if !partial.metadata().is_ok_and(|found| found.file_type().is_char_device()) {
            std::fs::remove_file(&partial).ok();
        }
        let mut file = File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        std::fs::rename(&partial, path)
    };
    let written = write();
    if written.is_err() {
        std::fs::remove_file(&partial).ok();
    }
    written.with_context(|| format!("cannot write {}", path.display()))
}
