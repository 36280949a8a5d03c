//! Follows the numbers of an environment's `info` into the logs and the scores.

use end_to_end::{Workshop, mean_return, python};
use serde_json::{Value, json};

#[test]
fn info_reaches_the_logs_tensorboard_and_the_scores() {
    let workshop = Workshop::with_python();
    let flags = "--env gym:varied.py:Scales --python ./python --randomize mass=1..2 --steps 4096 --gate-steps 300 --force";
    let outcome = workshop.json(&format!("trainer {flags} --tb --out run"));
    let score = workshop.json("policy eval run");
    for result in [&outcome, &score] {
        let names: Vec<_> = result["info"].as_object().unwrap().keys().collect();
        assert_eq!(names, ["=formula", "is_success", "legs", "terms/effort", "terms/weight"]);
        assert_eq!(result["info"]["=formula"], json!({"sum": 15.0, "mean": 3.0, "last": 5.0}));
        let terms: f64 = ["terms/effort", "terms/weight"]
            .iter()
            .map(|name| result["info"][name]["sum"].as_f64().unwrap())
            .sum();
        assert!((terms - mean_return(result)).abs() < 1e-4, "{result}");
        assert!((result["success_rate"].as_f64().unwrap() - 0.5).abs() < 0.15, "{result}");
    }
    assert!(workshop.run("policy eval run").contains("legs: sum 10, mean 2, last 2"));

    let log = workshop.text("run/info.csv");
    assert!(log.starts_with("steps,episodes,name,sum,mean,last\n"), "{log}");
    assert!(
        log.contains("\n2048,train,'=formula,15.0,3.0,5.0\n")
            && log.contains("\n4096,evaluation,legs,10.0,2.0,2.0\n"),
        "{log}"
    );
    let scalars: Value = python("tensorboard_scalars.py", [workshop.path("run")]);
    assert_eq!(scalars["train_info/legs/mean"], json!([[2048, 2.0], [4096, 2.0]]));
    assert_eq!(scalars["evaluation_info/legs/sum"], json!([[4096, 10.0]]));
}

#[test]
fn a_repeated_action_reports_each_of_its_steps() {
    let workshop = Workshop::with_python();
    let flags =
        "--env gym:varied.py:Scales --python ./python --action-repeat 2 --steps 1 --gate-steps 100 --force";
    assert_eq!(workshop.json(&format!("trainer {flags}"))["info"]["=formula"]["sum"], 15.0);
}
