//! `trainer corpus`: the messages of a pair's episodes, in the form of the Emergent Language Corpus Collection.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use policy_toolchain::Score;
use policy_toolchain::internal::OutputKind;
use policy_toolchain::tasks::babyai::{Pair, ProtocolFlags};
use serde::Serialize;
use simulator::tasks::babyai::{Origin, Protocol};

use crate::files::output_with_folders;
use crate::settings::count;

const VERSION: u32 = 1;
const CORPUS: &str = "corpus.jsonl";
const METADATA: &str = "metadata.json";
const MAX_EPISODES: u64 = 1_000_000;
pub(crate) const DEFAULT_EPISODES: u64 = 5000;
const CHECKED: &str = "Checked against the files, like the rest";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The sender's .policy file, or the run's folder
    #[arg(long, value_name = "FILE")]
    sender: PathBuf,
    /// The receiver's .policy file, or the run's folder
    #[arg(long, value_name = "FILE")]
    receiver: PathBuf,
    /// How many episodes to play, each of which is one line, up to a million
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EPISODES, value_parser = count)]
    episodes: u64,
    /// The folder for corpus.jsonl and metadata.json
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Sample each symbol, instead of taking the likeliest
    #[arg(long)]
    sample: bool,
    /// Episode i uses seed S+i
    #[arg(long, value_name = "S", default_value_t = 0, value_parser = count)]
    first_seed: u64,
    /// Replace a corpus that the folder holds
    #[arg(long)]
    overwrite: bool,
    /// The level
    #[arg(long, short, value_name = "ID", help_heading = CHECKED, hide_short_help = true)]
    env: Option<String>,
    /// The run's name
    #[arg(long, help_heading = CHECKED, hide_short_help = true)]
    name: Option<String>,
    /// The run's seed
    #[arg(long, value_name = "N", value_parser = count, help_heading = CHECKED, hide_short_help = true)]
    seed: Option<u64>,
    /// The run's steps
    #[arg(long, alias = "steps", value_name = "N", value_parser = count, help_heading = CHECKED, hide_short_help = true)]
    frames: Option<u64>,
    /// Accepted and ignored, as it changes nothing in a policy
    #[arg(long, hide = true)]
    tb: bool,
    #[command(flatten)]
    protocol: ProtocolFlags,
}

#[derive(Serialize)]
pub(crate) struct Metadata {
    version: u32,
    env: &'static str,
    #[serde(flatten)]
    origin: Origin,
    #[serde(flatten)]
    protocol: Protocol,
    sample: bool,
    first_seed: u64,
    success_rate: f64,
    mean_length: f64,
    mean_return: f64,
    tokens: usize,
    lines: usize,
    tokens_per_line: f64,
    distinct_tokens: usize,
    distinct_lines: usize,
    /// The entropy of one token, in bits.
    unigram_entropy: f64,
}

pub(crate) fn run(arguments: Arguments) -> Result<Metadata> {
    let Arguments { out, episodes, name, seed, frames, .. } = arguments;
    ensure!((1..=MAX_EPISODES).contains(&episodes), "--episodes must be from 1 to {MAX_EPISODES}");
    let pair = Pair::read(&arguments.sender, &arguments.receiver)?;
    let own = pair.origin.clone();
    let given = Origin {
        name: name.unwrap_or(own.name),
        seed: seed.unwrap_or(own.seed),
        frames: frames.unwrap_or(own.frames),
        ..own
    };
    pair.check_flags(arguments.env.as_deref(), &arguments.protocol, &given)?;
    let found = [CORPUS, METADATA].map(|name| out.join(name)).into_iter().find(|path| path.exists());
    ensure!(
        arguments.overwrite || found.is_none(),
        "{} exists: choose another --out, or pass --overwrite",
        found.unwrap_or_default().display()
    );
    write(&pair, arguments.first_seed, episodes, arguments.sample, &out)
}

pub(crate) fn write(
    pair: &Pair,
    first_seed: u64,
    episodes: u64,
    sample: bool,
    folder: &Path,
) -> Result<Metadata> {
    let corpus_file = output_with_folders(&folder.join(CORPUS), OutputKind::Corpus, [])?;
    let metadata_file = output_with_folders(&folder.join(METADATA), OutputKind::CorpusMetadata, [])?;
    let (played, lines): (Vec<_>, Vec<_>) =
        pair.transcripts(first_seed..first_seed + episodes, sample)?.into_iter().unzip();
    let score = Score::new(&played);
    let mut counts = [0usize; 256];
    let mut text = Vec::new();
    for line in &lines {
        line.iter().for_each(|&token| counts[usize::from(token)] += 1);
        serde_json::to_writer(&mut text, line)?;
        text.push(b'\n');
    }
    let tokens: usize = counts.iter().sum();
    let shares = counts.iter().filter(|&&count| count > 0).map(|&count| count as f64 / tokens as f64);
    let metadata = Metadata {
        version: VERSION,
        env: pair.dialogue.level.id(),
        origin: pair.origin.clone(),
        protocol: pair.dialogue.protocol,
        sample,
        first_seed,
        success_rate: score.share_ended(),
        mean_length: score.mean_length,
        mean_return: score.mean_return,
        tokens,
        lines: lines.len(),
        tokens_per_line: tokens as f64 / lines.len() as f64,
        distinct_tokens: shares.clone().count(),
        distinct_lines: lines.iter().collect::<HashSet<_>>().len(),
        unigram_entropy: shares.map(|share| share * share.recip().log2()).sum(),
    };
    corpus_file.write(&text)?;
    metadata_file.write((serde_json::to_string_pretty(&metadata)? + "\n").as_bytes())?;
    Ok(metadata)
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { lines, distinct_lines, tokens, distinct_tokens, tokens_per_line, unigram_entropy, .. } =
            self;
        writeln!(
            f,
            "success      {:.1}%, in {:.1} steps an episode",
            100.0 * self.success_rate,
            self.mean_length
        )?;
        writeln!(f, "lines        {lines}, of which {distinct_lines} are distinct")?;
        writeln!(
            f,
            "tokens       {tokens}, or {tokens_per_line:.1} a line, of which {distinct_tokens} are distinct"
        )?;
        writeln!(f, "entropy      {unigram_entropy:.2} bits a token")
    }
}
