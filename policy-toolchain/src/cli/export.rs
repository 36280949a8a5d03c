//! `policy export`.

use std::fmt;
use std::path::PathBuf;

use crate::internal::{Output, OutputKind};
use crate::{PolicyFile, export_c_header, export_c_source};
use anyhow::Result;
use clap::ArgGroup;
use serde::Serialize;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("form").required(true))]
pub(super) struct Arguments {
    /// The .policy file, or the folder of a run
    file: PathBuf,
    /// Write C99 that needs nothing else, as a library for Arduino, PlatformIO, ESP-IDF, Zephyr and CMake
    #[arg(long, group = "form", requires = "out")]
    source: bool,
    /// Write a header with the fields' names and the policy's bytes, for the static C library
    #[arg(long, group = "form")]
    c: bool,
    /// The folder or the .zip for --source, or the header for --c [default for --c: standard output]
    #[arg(short, long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// The prefix of every C identifier [default: the file's name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Exported {
    Header { header: String },
    HeaderFile { path: PathBuf },
    Source { path: PathBuf, name: String },
}

pub(super) fn run(Arguments { file, source, out, name, .. }: Arguments) -> Result<Exported> {
    let name = name.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
    let policy = PolicyFile::read(&file)?;
    let Some(path) = out else { return Ok(Exported::Header { header: export_c_header(&policy, &name)? }) };
    if source {
        let library = export_c_source(&policy, &name)?;
        library.write(&path)?;
        return Ok(Exported::Source { path, name: library.name().into() });
    }
    let header = export_c_header(&policy, &name)?;
    let output = Output::new(&path, OutputKind::Header, [PolicyFile::named_by(&file).as_path()])?;
    if output.is_standard_output() {
        return Ok(Exported::Header { header });
    }
    output.write(header.as_bytes())?;
    Ok(Exported::HeaderFile { path })
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Header { header } => f.write_str(header),
            Self::HeaderFile { path } => write!(f, "wrote {}", path.display()),
            Self::Source { path, name } => {
                write!(
                    f,
                    "wrote {}: include {name}.h, and call {name}_self_test and {name}_act",
                    path.display()
                )
            }
        }
    }
}
