//! A run's records: `log.csv`, `evaluations.csv`, `info.csv`, and the same numbers for TensorBoard.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::{InfoSummary, Score};
use serde::{Deserialize, Serialize};

use super::folder::{EVALUATIONS, Folder, LOG};
use super::growing_file::GrowingFile;
use super::{events, inert};
use crate::algorithms::Metrics;
use crate::rollout::VecEnv;

/// The length of each log file in bytes, to which a resumed run cuts it back.
#[derive(Serialize, Deserialize, Default)]
pub(super) struct Lengths {
    updates: u64,
    evaluations: u64,
    events: u64,
    #[serde(default)]
    info: u64,
}

pub(super) struct Log {
    updates: GrowingFile,
    evaluations: GrowingFile,
    events: Option<GrowingFile>,
    /// This is made only once the environment has reported something.
    info: Option<GrowingFile>,
    info_path: PathBuf,
}

/// Named numbers, of which the first is the steps. A number that is not yet known is missing.
type Row = Vec<(&'static str, Option<f64>)>;

impl Log {
    pub(super) fn open(folder: &Folder, lengths: &Lengths, for_tensorboard: bool) -> Result<Self> {
        Ok(Self {
            updates: GrowingFile::open(folder.log(), lengths.updates)?,
            evaluations: GrowingFile::open(folder.evaluations(), lengths.evaluations)?,
            events: for_tensorboard
                .then(|| GrowingFile::open(folder.events(), lengths.events))
                .transpose()?,
            info: folder
                .info()
                .exists()
                .then(|| GrowingFile::open(folder.info(), lengths.info))
                .transpose()?,
            info_path: folder.info(),
        })
    }

    pub(super) fn add_update(&mut self, envs: &VecEnv, train_seconds: f64, metrics: &Metrics) -> Result<()> {
        let means = envs.recent_means();
        let mut row = vec![
            ("steps", Some(envs.steps() as f64)),
            ("episodes", Some(envs.finished() as f64)),
            ("mean_return", means.map(|means| means[0])),
            ("mean_length", means.map(|means| means[1])),
            ("train_seconds", Some(train_seconds)),
        ];
        row.extend(metrics.iter().map(|&(name, value)| (name, (!value.is_nan()).then_some(value.into()))));
        append_row(&mut self.updates, &row)?;
        self.add_event("train", envs.steps(), &row)
    }

    pub(super) fn add_evaluation(&mut self, steps: u64, score: &Score) -> Result<()> {
        let row = vec![
            ("steps", Some(steps as f64)),
            ("mean_return", Some(score.mean_return)),
            ("std_return", Some(score.std_return)),
            ("mean_length", Some(score.mean_length)),
        ];
        append_row(&mut self.evaluations, &row)?;
        self.add_event("evaluation", steps, &row)?;
        self.add_info("evaluation", steps, &score.info)
    }

    /// Each name has a row of its own, as an environment may first report one late in a run.
    pub(super) fn add_info(
        &mut self,
        group: &str,
        steps: u64,
        info: &BTreeMap<String, InfoSummary>,
    ) -> Result<()> {
        for (name, &InfoSummary { sum, mean, last, .. }) in info {
            let file = match &mut self.info {
                Some(file) => file,
                None => self.info.insert(GrowingFile::open(self.info_path.clone(), 0)?),
            };
            let mut writer = csv::Writer::from_writer(Vec::new());
            if file.is_empty() {
                writer.write_record(["steps", "episodes", "name", "sum", "mean", "last"])?;
            }
            writer.serialize((steps, group, inert(name), sum as f32, mean as f32, last as f32))?;
            file.append(&writer.into_inner()?)?;
            let row = vec![("steps", None), ("sum", Some(sum)), ("mean", Some(mean)), ("last", Some(last))];
            self.add_event(&format!("{group}_info/{name}"), steps, &row)?;
        }
        Ok(())
    }

    fn add_event(&mut self, group: &str, steps: u64, row: &Row) -> Result<()> {
        let Some(file) = &mut self.events else { return Ok(()) };
        if file.is_empty() {
            file.append(&events::header())?;
        }
        let scalars =
            row[1..].iter().filter_map(|(name, value)| Some((format!("{group}/{name}"), (*value)? as f32)));
        file.append(&events::scalars(steps, scalars))
    }

    /// Puts every row on the disk.
    pub(super) fn sync(&self, lengths: &mut Lengths) -> Result<()> {
        (lengths.updates, lengths.evaluations) = (self.updates.sync()?, self.evaluations.sync()?);
        lengths.info = self.info.as_ref().map_or(Ok(0), GrowingFile::sync)?;
        lengths.events = self.events.as_ref().map_or(Ok(lengths.events), GrowingFile::sync)?;
        Ok(())
    }
}

fn append_row(file: &mut GrowingFile, row: &Row) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    if file.is_empty() {
        writer.write_record(row.iter().map(|(name, _)| name))?;
    }
    // Counts keep every digit, and the rest those of single precision.
    let text = |value: f64| if value.fract() == 0.0 { value.to_string() } else { (value as f32).to_string() };
    writer.write_record(row.iter().map(|(_, value)| value.map(text).unwrap_or_default()))?;
    file.append(&writer.into_inner()?)
}

/// Returns the steps and the mean return in each row of `log.csv` that has both. A log that someone has edited
/// is no reason to stop training, so odd rows are passed over.
pub(crate) fn returns_in(run: &Path) -> Result<Vec<(u64, f64)>> {
    read_returns(&run.join(LOG))
}

/// Does the same for `evaluations.csv`.
pub(super) fn evaluations_in(run: &Path) -> Result<Vec<(u64, f64)>> {
    read_returns(&run.join(EVALUATIONS))
}

/// Returns the curve of each number in `info.csv`: its sum over a training episode, by step.
pub(super) fn info_in(folder: &Folder) -> Result<BTreeMap<String, Vec<(u64, f64)>>> {
    let mut curves = BTreeMap::<_, Vec<_>>::new();
    let rows = csv::Reader::from_path(folder.info())?.into_deserialize::<(u64, String, String, f64)>();
    for (steps, _, name, sum) in rows.flatten().filter(|(_, episodes, ..)| episodes == "train") {
        curves.entry(name).or_default().push((steps, sum));
    }
    Ok(curves)
}

fn read_returns(path: &Path) -> Result<Vec<(u64, f64)>> {
    #[derive(Deserialize)]
    struct Point {
        steps: u64,
        mean_return: f64,
    }
    let points = csv::Reader::from_path(path)?.into_deserialize::<Point>().flatten();
    Ok(points.map(|point| (point.steps, point.mean_return)).collect())
}
