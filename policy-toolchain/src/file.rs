//! Policy files on the host.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use policy_runtime::internal::{Model, Quad, words};
use simulator::Spec;
use simulator::internal::Setup;

use crate::error::{Error, ErrorKind};
use crate::fields::spelled_out;
use crate::output::{Output, OutputKind};

/// A policy has this name in the folder of a run or of an agent.
pub const MODEL: &str = "model.policy";
/// This folder, beside the policy, holds the partner that it learned with.
pub const PARTNER: &str = "partner";
/// Agents are stored in this folder, unless the user names another.
pub const DEFAULT_STORE: &str = "agents";
const MAX_FILE_BYTES: u64 = 256 << 20;
/// The size of C's `policy_t` on a 32-bit chip.
const C_HANDLE_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 100;

/// A valid `.policy` file, held in memory. Cloning it is cheap.
///
/// ```
/// use policy_toolchain::PolicyFile;
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
/// # let folder = tempfile::tempdir()?;
/// # let copy = folder.path().join("copy.policy");
/// let policy = PolicyFile::read("models/CartPole-v1.policy")?;
/// assert_eq!(policy.spec().id, "CartPole-v1");
/// policy.write(&copy)?;
/// assert_eq!(std::fs::read(&copy)?, policy.bytes());
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone)]
pub struct PolicyFile {
    /// The bytes are kept as words, as the runtime needs them aligned.
    words: Arc<[u32]>,
    path: Option<PathBuf>,
}

/// A function that finds the policy to play in a folder that has no [`MODEL`].
pub(crate) type FindPolicy = fn(&Path) -> Option<PathBuf>;

/// Returns the file that `path` stands for: itself, or the policy in it if it is a folder.
pub(crate) fn resolve(path: &Path, find: FindPolicy) -> PathBuf {
    if !path.is_dir() {
        return path.to_owned();
    }
    let model = path.join(MODEL);
    if model.exists() { model } else { find(path).unwrap_or(model) }
}

impl PolicyFile {
    /// Takes words from the encoder, which has already validated them.
    pub(crate) fn encoded(words: Vec<u32>) -> Self {
        Self { words: words.into(), path: None }
    }

    /// Validates the bytes of a policy file, and copies them.
    ///
    /// ```
    /// use policy_toolchain::{ErrorKind, PolicyFile};
    ///
    /// assert_eq!(PolicyFile::from_bytes(b"no policy").unwrap_err().kind(), ErrorKind::InvalidInput);
    /// ```
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let words = words(bytes);
        Model::load(&bytemuck::cast_slice(&words)[..bytes.len()]).map_err(anyhow::Error::from)?;
        Ok(Self::encoded(words))
    }

    /// Reads and validates the file that a path [stands for](resolve).
    pub(crate) fn load(given: &Path, find: FindPolicy) -> Result<Self> {
        let path = resolve(given, find);
        ensure!(
            !given.is_dir() || path.exists(),
            "cannot load {}, as {} holds no such file, nor one other that stands for it: name one .policy file",
            path.display(),
            given.display()
        );
        let read = || anyhow::Ok(Self::from_bytes(&read_limited(&path, MAX_FILE_BYTES)?)?);
        let failure = || {
            let agent = Path::new(DEFAULT_STORE).join(&path);
            let is_agent = !path.exists() && agent.is_dir();
            let hint = if is_agent { format!(" (the agent is {})", agent.display()) } else { String::new() };
            format!("cannot load {}{hint}", path.display())
        };
        let file = read().with_context(failure)?;
        Ok(Self { path: Some(path), ..file })
    }

    /// Writes the file in one step. It refuses to replace a file that is neither empty nor a policy.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let write = || Output::new(path.as_ref(), OutputKind::Policy, [])?.write(self.bytes());
        write().map_err(|error| Error::new(ErrorKind::Io, error))
    }

    /// Returns the bytes of the whole file.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    /// Returns the path that the file was read from, if it was read from one.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the file as the runtime loads it.
    #[doc(hidden)]
    pub fn model(&self) -> Model<'_> {
        Model::load(self.bytes()).expect("the file was validated")
    }

    /// Returns the environment's id and interface, with each array spelled out as `name[i]`.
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

    /// Fails if the policy reads an image of another shape. Two shapes can have the same fields.
    pub(crate) fn check_image(&self, env: &Spec) -> Result<()> {
        let (Some(format), Some(image)) = (self.model().pixel_format(), env.image) else { return Ok(()) };
        let ours = [format.planes, format.height, format.width, format.channels].map(|size| size as usize);
        let theirs = [image.planes, image.height, image.width, image.channels];
        ensure!(
            ours == theirs,
            "its picture has the planes, rows, columns and channels {ours:?}, and the environment's {theirs:?}"
        );
        Ok(())
    }

    /// Returns how the environment was set up when the policy was made.
    #[doc(hidden)]
    pub fn setup(&self) -> Result<Setup> {
        let (_, setup) = self.model().env.split_once('\n').unwrap_or(("", "{}"));
        serde_json::from_str(setup).context("cannot read how the policy's environment was set up")
    }

    /// Returns the working memory that firmware declares.
    #[doc(hidden)]
    pub fn scratch_bytes(&self) -> usize {
        self.model().scratch_quads() * size_of::<Quad>()
    }

    /// Returns the memory that C gives to `policy_load`: the scratch, and room for the self-test's action.
    #[doc(hidden)]
    pub fn c_memory_bytes(&self) -> usize {
        self.scratch_bytes() + size_of::<i32>() * self.model().outputs()
    }

    /// Returns the RAM of a loaded policy on a 32-bit chip, without the stack. This is exact for C, and Rust takes less.
    pub fn ram_bytes(&self) -> usize {
        self.c_memory_bytes() + C_HANDLE_BYTES
    }
}

impl fmt::Debug for PolicyFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("PolicyFile").field("bytes", &self.bytes().len()).field("path", &self.path).finish()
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

/// Returns the text that a file stores about its environment: the id, and on a second line any setup, as JSON.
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
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    // A pipe has no length to go by.
    let is_small =
        file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(is_small, "it is over the limit of {} MiB", limit >> 20);
    Ok(bytes)
}

/// Reads a text file. It drops any byte-order mark and unifies the line endings, so that lines are counted exactly.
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
