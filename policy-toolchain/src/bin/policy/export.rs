//! `policy export`.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_toolchain::internal::{Output, OutputKind};
use policy_toolchain::{PolicyFile, export_c_header};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Arguments {
    /// The .policy file
    file: PathBuf,
    /// Write a C header with the fields' names and the policy's bytes
    #[arg(long, required = true)]
    c: bool,
    /// The header file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The prefix of every C identifier [default: the file's name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exported {
    Header(String),
    Path(PathBuf),
}

pub fn run(Arguments { file, out, name, .. }: Arguments) -> Result<Exported> {
    let name = name.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
    let header = export_c_header(&PolicyFile::read(&file)?, &name)?;
    let Some(out) = out else { return Ok(Exported::Header(header)) };
    let output = Output::new(&out, OutputKind::Header, [PolicyFile::named_by(&file).as_path()])?;
    if output.is_standard_output() {
        return Ok(Exported::Header(header));
    }
    output.write(header.as_bytes())?;
    Ok(Exported::Path(out))
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Header(header) => f.write_str(header),
            Self::Path(path) => write!(f, "wrote {}", path.display()),
        }
    }
}
