//! `--log-csv-path`: learning curves in one file, to which many runs may add at once.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::algorithms::on_policy::OnPolicySettings;
use crate::config::Config;

const HEADER: &str = "Episode,Env,TotalEnvInteracts,AvgEpRet,SurrObj,EntCoef,Seed";

/// Fails now on whatever would stop [`append`] at the end of a run.
pub(super) fn check(path: &Path) -> Result<()> {
    if is_stream(path) { Ok(()) } else { append(path, "", false) }
}

/// A device or a pipe cannot be read back, so it is written once, with a header.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub(super) fn rows(config: &Config, label: Option<&str>, returns: &[(u64, f64)]) -> Result<String> {
    let method =
        (config.algorithm.curve_label)(&config.for_algorithm()).unwrap_or(config.algorithm.name.into());
    let [env, label] = [config.run().env.as_deref().unwrap_or_default(), label.unwrap_or(&method)].map(inert);
    let entropy_bonus = config.find::<OnPolicySettings>().map_or(0.0, |settings| settings.entropy_bonus);
    let mut writer = csv::Writer::from_writer(Vec::new());
    for (row, (steps, mean_return)) in (1..).zip(returns) {
        writer.serialize((row, &env, steps, mean_return, &label, entropy_bonus, config.run().seed))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Returns a name that a spreadsheet will not run as a formula.
pub(crate) fn inert(name: &str) -> String {
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name.to_owned() }
}

/// Adds rows to the file. A resumed run may have added some of its rows before, and those are left out.
pub(super) fn append(path: &Path, rows: &str, is_resumed: bool) -> Result<()> {
    let append = || -> Result<()> {
        if is_stream(path) {
            return Ok(std::fs::write(path, format!("{HEADER}\n{rows}"))?);
        }
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        file.lock()?;
        let length = file.metadata()?.len();
        let lead = if length == 0 { format!("{HEADER}\n") } else { lead_after(&mut file)?.into() };
        let earlier = if is_resumed { std::fs::read_to_string(path)? } else { String::new() };
        let earlier: HashSet<&str> = earlier.lines().collect();
        let rows: String =
            rows.split_inclusive('\n').filter(|row| !earlier.contains(row.trim_end())).collect();
        if let Err(error) = file.write_all((lead + &rows).as_bytes()) {
            // Half a row would spoil the next run's first one.
            file.set_len(length)?;
            return Err(error.into());
        }
        Ok(())
    };
    append().with_context(|| format!("cannot add to {}", path.display()))
}

/// Returns what must come between a file that is not empty and new rows.
fn lead_after(file: &mut File) -> Result<&'static str> {
    let mut first = Vec::new();
    let mut last = [0];
    BufReader::new(Read::take(&mut *file, 1024)).read_until(b'\n', &mut first)?;
    ensure!(
        String::from_utf8_lossy(&first).replace(['\u{feff}', '"'], "").trim().eq_ignore_ascii_case(HEADER),
        "line 1 is not `{HEADER}`, so new rows would not match it: choose another --log-csv-path"
    );
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(if last == *b"\n" { "" } else { "\n" })
}
