//! Keeps a bounded share of a long recording to calibrate on.

use std::collections::BTreeMap;
use std::rc::Rc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

const MAX_ROWS: usize = 1 << 17;
/// Wide rows are kept only up to 128 MiB.
const MAX_VALUES: usize = 1 << 25;
const MAX_RUN_LENGTH: usize = 128;
const MIN_RUNS: usize = 16;
/// Wider rows are images, whose pixels share one range, so only the extremes of all columns together are kept.
const MAX_TRACKED_COLUMNS: usize = 2048;

/// A seeded reservoir sample of runs of consecutive rows, as histories and recurrent policies read rows in
/// order. It also keeps the rows that hold a column's extremes, as the input ranges are made from them.
pub(super) struct Sample {
    run_length: usize,
    max_runs: usize,
    runs: Vec<Vec<Row>>,
    /// The index in `runs` of the run that is being read, if it is kept.
    slot: Option<usize>,
    /// The least and the greatest value of each column, with their rows.
    extremes: Vec<[Option<(f32, Row)>; 2]>,
    seen: usize,
    rng: Pcg64,
}

/// A row's index in the file, and its values.
type Row = Rc<(usize, Vec<f32>)>;

impl Sample {
    pub(super) fn new(width: usize) -> Self {
        let max_rows = (MAX_VALUES / width.max(1)).clamp(MIN_RUNS, MAX_ROWS);
        let run_length = MAX_RUN_LENGTH.min(max_rows / MIN_RUNS);
        Self {
            run_length,
            max_runs: max_rows / run_length,
            runs: Vec::new(),
            slot: None,
            extremes: vec![[None, None]; if width > MAX_TRACKED_COLUMNS { 1 } else { width }],
            seen: 0,
            rng: Pcg64::seed_from_u64(0),
        }
    }

    pub(super) fn add(&mut self, values: Vec<f32>) {
        if self.seen.is_multiple_of(self.run_length) {
            self.start_run();
        }
        let row = Rc::new((self.seen, values));
        self.seen += 1;
        for (column, &value) in (0..self.extremes.len()).cycle().zip(&row.1) {
            let [least, greatest] = &mut self.extremes[column];
            if least.as_ref().is_none_or(|(least, _)| value < *least) {
                *least = Some((value, row.clone()));
            }
            if greatest.as_ref().is_none_or(|(greatest, _)| value > *greatest) {
                *greatest = Some((value, row.clone()));
            }
        }
        if let Some(slot) = self.slot {
            self.runs[slot].push(row);
        }
    }

    fn start_run(&mut self) {
        if self.runs.len() < self.max_runs {
            self.slot = Some(self.runs.len());
            self.runs.push(Vec::new());
            return;
        }
        let drawn = self.rng.random_range(0..=self.seen / self.run_length);
        self.slot = (drawn < self.max_runs).then_some(drawn);
        if let Some(slot) = self.slot {
            self.runs[slot].clear();
        }
    }

    /// Returns how many rows were added.
    pub(super) fn seen(&self) -> usize {
        self.seen
    }

    /// Returns the rows that were kept, in the order of the file.
    pub(super) fn into_rows(self) -> Vec<Vec<f32>> {
        let extremes = self.extremes.into_iter().flatten().flatten().map(|(_, row)| row);
        let rows: BTreeMap<usize, Row> =
            self.runs.into_iter().flatten().chain(extremes).map(|row| (row.0, row)).collect();
        rows.into_values().map(|row| Rc::unwrap_or_clone(row).1).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first column counts the rows, and the second has one spike each way.
    fn sampled(count: usize) -> Vec<Vec<f32>> {
        let mut sample = Sample::new(2);
        for index in 0..count {
            let spike = f32::from(index == 700_001) - f32::from(index == 1_500_003);
            sample.add(vec![index as f32, spike]);
        }
        sample.into_rows()
    }

    #[test]
    fn a_short_recording_is_kept_whole() {
        assert!(sampled(MAX_ROWS).iter().map(|row| row[0] as usize).eq(0..MAX_ROWS));
    }

    #[test]
    fn a_long_recording_keeps_its_extremes_and_runs_from_all_its_parts() {
        let count = 16 * MAX_ROWS;
        let rows = sampled(count);
        assert_eq!(rows, sampled(count));
        assert!((MAX_ROWS..=MAX_ROWS + 4).contains(&rows.len()));
        for extreme in [[0.0, 0.0], [700_001.0, 1.0], [1_500_003.0, -1.0], [count as f32 - 1.0, 0.0]] {
            assert!(rows.iter().any(|row| *row == extreme), "{extreme:?}");
        }
        assert!(rows.is_sorted_by(|row, next| row[0] < next[0]));
        let jumps = rows.windows(2).filter(|pair| pair[1][0] != pair[0][0] + 1.0).count();
        assert!(jumps <= MAX_ROWS / MAX_RUN_LENGTH + 4);
        let median = rows[rows.len() / 2][0] / count as f32;
        assert!((0.45..0.55).contains(&median), "{median}");
    }
}
