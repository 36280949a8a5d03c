use super::*;

#[test]
fn the_report_gives_the_jobs_own_figures() {
    let workshop = Workshop::default();
    let summary = workshop.json(&format!(
        "trainer sweep -a ppo a2c -e CartPole-v1 Acrobot-v1 -s 1 2 3 4 --steps 2048 --set hidden=16 --set envs=1 {QUICK}"
    ));
    let jobs = summary["jobs"].as_array().unwrap();
    let rows = sheet(&workshop, "runs/benchmark/report.csv");
    assert_eq!((rows.len(), sheet(&workshop, "runs/benchmark/jobs.csv").len()), (4, 16));
    let page = workshop.text(summary["report"].as_str().unwrap());
    let curves = sheet(&workshop, "runs/benchmark/curves.csv");

    for row in &rows {
        let number = |column: &str| row[column].parse::<f64>().unwrap();
        let seeds: Vec<_> =
            jobs.iter().filter(|job| job["env"] == row["env"] && job["algo"] == row["algo"]).collect();
        for (key, column) in [("mean_return", "iqm"), ("float_mean_return", "float_iqm")] {
            let mut returns: Vec<f64> = seeds.iter().map(|job| job[key].as_f64().unwrap()).collect();
            returns.sort_by(f64::total_cmp);
            let [low, high] = ["low", "high"].map(|end| number(&format!("{column}_{end}")));
            assert_eq!(number(column), (returns[1] + returns[2]) / 2.0);
            assert!([returns[0], low, number(column), high, returns[3]].is_sorted(), "{row:?}");
            assert!(
                page.contains(&format!(">{:.1}<small>{low:.1} to {high:.1}<", number(column))),
                "{row:?}"
            );
        }
        let inspected = workshop.json(&format!("policy inspect {}", seeds[0]["policy"].as_str().unwrap()));
        for size in ["flash_bytes", "ram_bytes"] {
            assert_eq!(seeds[0][size], inspected[size]);
            assert_eq!(row[size].parse().ok(), seeds.iter().map(|job| job[size].as_u64().unwrap()).max());
        }

        let last_returns = seeds.iter().map(|job| {
            let log = sheet(&workshop, &format!("{}/log.csv", job["run_dir"].as_str().unwrap()));
            log.last().unwrap()["mean_return"].parse::<f64>().unwrap()
        });
        let end =
            curves.iter().rfind(|point| point["env"] == row["env"] && point["algo"] == row["algo"]).unwrap();
        assert!((end["mean_return"].parse::<f64>().unwrap() - last_returns.sum::<f64>() / 4.0).abs() < 1e-9);
    }
    let columns =
        ["env", "algo", "steps", "full_steps", "published_return", "published_std", "published_steps"];
    assert_eq!(
        columns.map(|name| &rows[1][name]),
        ["Acrobot-v1", "ppo", "2048", "1000000", "-73.5", "18.2", "1000000"]
    );
    assert!(rows[1]["changes"].contains("hidden=16"));
    assert!(page.contains("reduced from 1,000,000") && page.contains("-73.5 ± 18.2"));
    assert!(
        page.matches("<svg").count() == 2
            && ["src=", "href=", "url("].iter().all(|link| !page.contains(link))
    );

    let shown = workshop.open_report("runs/benchmark/report.html", "sweep");
    for (shown, row) in shown["rows"].as_array().unwrap().iter().zip(&rows) {
        let score = |row: &BTreeMap<String, String>| row["iqm"].parse::<f64>().unwrap();
        let is_best = rows.iter().all(|rival| rival["env"] != row["env"] || score(rival) <= score(row));
        let [name, value] = [0, 1].map(|cell| shown[cell].as_str().unwrap());
        assert!(name.starts_with(&row["algo"]) && name.contains("best") == is_best, "{shown}");
        assert!(value.starts_with(&format!("{:.1}", score(row))) && shown[2] == true, "{shown}");
    }

    let scaled = |job: &Value| {
        let peers = jobs.iter().filter(|peer| peer["env"] == job["env"]);
        let returns = peers
            .flat_map(|peer| ["mean_return", "float_mean_return"].map(|key| peer[key].as_f64().unwrap()));
        let (worst, best) = (returns.clone().reduce(f64::min).unwrap(), returns.reduce(f64::max).unwrap());
        (job["mean_return"].as_f64().unwrap() - worst) / (best - worst)
    };
    let overall = sheet(&workshop, "runs/benchmark/overall.csv");
    assert_eq!(overall.len(), 2);
    for row in overall {
        let mut scores: Vec<f64> = jobs.iter().filter(|job| job["algo"] == row["algo"]).map(scaled).collect();
        scores.sort_by(f64::total_cmp);
        assert_eq!(row["iqm"].parse(), Ok(scores[2..6].iter().sum::<f64>() / 4.0));
    }
}
