//! `policy run`.

use std::io::{self, BufWriter, ErrorKind, Seek, Write, stdout};
use std::path::PathBuf;

use crate::internal::{Recording, Runner};
use crate::{PolicyFile, PrintMessages, Target};
use anyhow::{Context, Result};
use simulator::internal::Setup;

/// More output than this waits in a temporary file.
const MAX_HELD_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The .policy file
    file: PathBuf,
    /// One observation for each row, with the columns in order or named by a header. With `-`, each
    /// row of standard input is answered as it comes
    #[arg(long, value_name = "CSV")]
    input: PathBuf,
    #[arg(long, value_name = "TARGET", default_value = "host", help = Target::help())]
    on: Target,
}

pub(super) fn run(Arguments { file, input, on }: Arguments, json: bool) -> Result<()> {
    let file = PolicyFile::read(&file)?;
    let runner = Runner::from(on);
    let printed = if Recording::is_standard_input(&input) {
        let recording = Recording::read_live(&input, &file.spec().observations, &PrintMessages)?;
        // Standard output is flushed at the end of each line.
        write_actions(&file, &runner, recording, &mut stdout().lock(), json)
    } else {
        // The actions wait for the last row, so that a bad one leaves no partial result.
        let mut held = BufWriter::new(tempfile::spooled_tempfile(MAX_HELD_BYTES));
        write_actions(&file, &runner, Recording::read(&input, &PrintMessages)?, &mut held, json)?;
        held.rewind().and_then(|()| io::copy(held.get_mut(), &mut stdout())).map(drop).context(WriteFailure)
    };
    match printed {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.is::<WriteFailure>() && is_broken_pipe(&error) => Ok(()),
        printed => printed,
    }
}

/// Tells a failure of the output from one of the link to a device.
#[derive(Debug)]
struct WriteFailure;

impl std::fmt::Display for WriteFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cannot write the actions")
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn write_actions(
    file: &PolicyFile,
    runner: &Runner,
    recording: Recording,
    output: &mut impl Write,
    json: bool,
) -> Result<()> {
    let spec = file.spec();
    let observations = recording.rows(&spec.observations)?;
    let mut agent = runner.agent(file, &Setup::default())?;
    agent.reset(0)?;
    let mut action = vec![0.0; spec.actions.len()];
    let mut rows = 0;
    let mut clamped_rows = 0;
    let mut saturated_rows = 0;
    for observation in observations {
        agent.act(&observation?, None, &mut action)?;
        clamped_rows += usize::from(agent.saturations().inputs > 0);
        saturated_rows += usize::from(agent.saturations().layers > 0);
        let text = match json {
            true => {
                [if rows == 0 { r#"{"actions":["# } else { "," }, &serde_json::to_string(&action)?].concat()
            }
            false => action.iter().map(f32::to_string).collect::<Vec<_>>().join(",") + "\n",
        };
        output.write_all(text.as_bytes()).context(WriteFailure)?;
        rows += 1;
    }
    if json {
        output.write_all(b"]}\n").context(WriteFailure)?;
    }
    // Wrong units or a wrong order of columns show up this way.
    if clamped_rows > 0 {
        eprintln!(
            "warning: {clamped_rows} of {rows} rows hold a value beyond the policy's range, which was clamped; `policy check` shows where"
        );
    }
    if saturated_rows > 0 {
        eprintln!(
            "warning: {saturated_rows} of {rows} rows saturate a hidden layer, so their actions may be off"
        );
    }
    Ok(())
}
