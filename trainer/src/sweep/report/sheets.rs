//! The report as CSV.

use anyhow::Result;
use policy_toolchain::internal::write_atomically;
use serde::Serialize;

use super::Cell;
use super::overall::Overall;
use super::statistics::Estimate;
use crate::run::inert;
use crate::sweep::Project;

const ESTIMATES: &str = "iqm,iqm_low,iqm_high,float_iqm,float_iqm_low,float_iqm_high";

pub(super) fn write(project: &Project, cells: &[Cell], overall: &[Overall]) -> Result<()> {
    let name = project.name();
    let save = |file, header, rows| save(project, file, header, rows);

    let header = format!(
        "project,env,algo,variant,preset,changes,jobs,finished,{ESTIMATES},steps,full_steps,flash_bytes,ram_bytes,\
         published_return,published_std,published_steps,published_source"
    );
    let rows = cells.iter().map(|cell| {
        let published = cell.published.as_ref();
        (
            (name, &cell.env, &cell.algo, &cell.variant, &cell.preset, &cell.changes),
            (cell.jobs.len(), cell.finished, columns(cell.quantized), columns(cell.float)),
            (cell.steps, cell.full_steps, cell.flash_bytes, cell.ram_bytes),
            published.map(|score| score.mean_return),
            published.map(|score| score.std_return),
            published.map(|score| score.steps),
            published.map(|score| score.source),
        )
    });
    save("report.csv", Some(header), table(rows)?)?;

    let rows = overall.iter().map(|Overall { algo, variant, tasks, runs, quantized, float, .. }| {
        (algo, variant, tasks.join(" "), runs, columns(*quantized), columns(*float))
    });
    save("overall.csv", Some(format!("algo,variant,envs,finished,{ESTIMATES}")), table(rows)?)?;

    let rows = cells.iter().flat_map(|cell| {
        let row = |point: &super::Point| {
            (&cell.env, &cell.algo, &cell.variant, point.steps, point.value, point.spread)
        };
        cell.curve.iter().map(row)
    });
    save("curves.csv", Some("env,algo,variant,steps,mean_return,std_return".into()), table(rows)?)?;

    save("jobs.csv", None, table(cells.iter().flat_map(|cell| &cell.jobs))?)
}

pub(crate) fn save(project: &Project, file: &str, header: Option<String>, rows: Vec<u8>) -> Result<()> {
    let text = [header.map_or(Vec::new(), |header| format!("{header}\n").into()), without_formulas(&rows)?];
    write_atomically(&project.folder().join(file), &text.concat())
}

fn columns(estimate: Option<Estimate>) -> [Option<f64>; 3] {
    let [low, high] =
        estimate.and_then(|estimate| estimate.interval).map_or([None; 2], |ends| ends.map(Some));
    [estimate.map(|estimate| estimate.iqm), low, high]
}

/// Serialises rows as CSV. Structs give a header, and tuples do not.
pub(crate) fn table(mut rows: impl Iterator<Item = impl Serialize>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.try_for_each(|row| writer.serialize(row))?;
    Ok(writer.into_inner()?)
}

/// Escapes the cells that a spreadsheet would run as formulas. It works on the whole CSV, so no column can be forgotten.
fn without_formulas(csv: &[u8]) -> Result<Vec<u8>> {
    let records = csv::ReaderBuilder::new().has_headers(false).from_reader(csv).into_records();
    let safe =
        |cell: &str| if cell.parse().is_ok_and(f64::is_finite) { cell.to_owned() } else { inert(cell) };
    let rows =
        records.map(|record| Ok(record?.iter().map(safe).collect())).collect::<Result<Vec<Vec<_>>>>()?;
    table(rows.iter())
}
