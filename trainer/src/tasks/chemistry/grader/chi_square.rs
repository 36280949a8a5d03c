//! Pearson's test of whether two categorical variables are independent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use statrs::function::gamma::gamma_ur;

#[derive(Serialize, Deserialize, Clone, Debug)]
pub(crate) struct ChiSquare {
    /// The contingency table. A category that was never seen has no row or column.
    table: Vec<Vec<u32>>,
    statistic: f64,
    degrees_of_freedom: usize,
    pub p_value: f64,
}

impl ChiSquare {
    /// Tests these pairs of categories. Yates' correction applies at one degree of freedom, as in SciPy.
    pub(super) fn of(pairs: impl Iterator<Item = [usize; 2]>) -> Self {
        let mut counts = BTreeMap::new();
        let mut totals = [BTreeMap::new(), BTreeMap::new()];
        for pair in pairs {
            *counts.entry(pair).or_insert(0) += 1;
            totals
                .iter_mut()
                .zip(pair)
                .for_each(|(totals, category)| *totals.entry(category).or_insert(0.0) += 1.0);
        }
        let [rows, columns] = &totals;
        let row_of =
            |&row| columns.keys().map(|&column| counts.get(&[row, column]).copied().unwrap_or(0)).collect();
        let table: Vec<Vec<u32>> = rows.keys().map(row_of).collect();
        let degrees_of_freedom = rows.len().saturating_sub(1) * columns.len().saturating_sub(1);
        let all = rows.values().sum::<f64>();
        let correction = if degrees_of_freedom == 1 { 0.5 } else { 0.0 };
        let expected = rows.values().flat_map(|row| columns.values().map(move |column| row * column / all));
        let term = |(&seen, expected): (&u32, f64)| {
            ((f64::from(seen) - expected).abs() - correction).max(0.0).powi(2) / expected
        };
        let statistic: f64 = table.iter().flatten().zip(expected).map(term).sum();
        let is_telling = degrees_of_freedom > 0 && statistic > 0.0;
        let p_value =
            if is_telling { gamma_ur(degrees_of_freedom as f64 / 2.0, statistic / 2.0) } else { 1.0 };
        Self { table, statistic, degrees_of_freedom, p_value }
    }
}
