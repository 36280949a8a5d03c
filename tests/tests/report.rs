//! Tests the report on a run or an import, as a browser shows it.

use end_to_end::{Workshop, repository};
use serde_json::Value;

const MARKUP: &str = "<img src=x onerror=alert(1)>";
const SLIDER: &str = "--python ./python --env gym:reported.py";

fn with_environments() -> Workshop {
    let workshop = Workshop::with_python();
    std::fs::copy(repository("tests/python/reported.py"), workshop.path("reported.py")).unwrap();
    workshop
}

fn with_lander() -> Workshop {
    let workshop = Workshop::default();
    std::fs::copy(repository("models/LunarLander-v2.onnx"), workshop.path("lander.onnx")).unwrap();
    workshop
}

fn texts<'a>(shown: &'a Value, key: &str) -> Vec<&'a str> {
    shown[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap()).collect()
}

#[track_caller]
fn check_says(shown: &Value, words: &[&str]) {
    let text = shown["text"].as_str().unwrap();
    words.iter().for_each(|words| assert!(text.contains(words), "no `{words}` in:\n{text}"));
}

fn grouped(count: &Value) -> String {
    let count = count.as_u64().unwrap();
    if count < 1000 { count.to_string() } else { format!("{},{:03}", count / 1000, count % 1000) }
}

#[test]
fn a_runs_report_has_its_figures_and_keeps_markup_as_text() {
    let workshop = with_environments();
    let run = workshop.json(&format!("trainer {SLIDER}:Slider --steps 100000 --out <b>'run"));
    assert_eq!(run["report_html"], "<b>'run/report.html");
    assert!(workshop.text("<b>'run/report.html").contains("This has not been measured"));
    let stressed =
        workshop.json("policy stress <b>'run --vary strength=0..0.4 --vary action_delay=0..4 --episodes 5");
    assert_eq!(stressed["report_html"], run["report_html"]);

    let shown = workshop.open_report("<b>'run/report.html", "run");
    assert_eq!(
        texts(&shown, "headings"),
        [
            "You can flash this: it passed",
            "What to do next",
            "One episode",
            "Learning",
            "Floats against integers",
            "Input ranges",
            "How wrong the model may be",
            "Cost on a chip"
        ]
    );
    // The markup would have added an image.
    assert_eq!(shown["image_widths"], serde_json::json!([480]));
    let figures = texts(&shown, "figures");
    let titles = [
        "in evaluations",
        &format!("reward/near {MARKUP}"),
        &format!("push </svg>{MARKUP}"),
        "strength",
        "action_delay",
        "together",
    ];
    assert_eq!(figures.len(), titles.len());
    assert!(figures.iter().zip(titles).all(|(figure, title)| figure.contains(title)), "{figures:#?}");
    check_says(
        &shown,
        &[
            &format!(
                "It returns {}",
                format!("{:.2}", run["mean_return"].as_f64().unwrap()).parse::<f64>().unwrap()
            ),
            &format!("{} bytes of flash", grouped(&run["flash_bytes"])),
            &grouped(&run["instructions"]["riscv32"]),
            &format!("place {MARKUP} (</td><!-- stress -->)"),
            "-2 to 2",
            "every 50 ms",
            "At the worst corner",
            "in 20 steps",
        ],
    );
    assert!(!shown["text"].as_str().unwrap().contains("another environment"));

    let export =
        texts(&shown, "commands")[0].replacen("policy", end_to_end::built("policy").to_str().unwrap(), 1);
    end_to_end::succeed(workshop.tool("sh -c").arg(export));
    assert!(workshop.path("<b>'run/robot.zip").exists());
}

#[test]
fn an_import_is_reported_beside_its_policy_and_says_what_was_not_checked() {
    let workshop = with_lander();
    let imported = workshop.json("policy import lander.onnx --env LunarLander-v2 -o played.policy");
    assert_eq!(imported["report_html"], "played.report.html");
    let shown = workshop.open_report("played.report.html", "import");
    assert_eq!(texts(&shown, "headings")[0], "You can flash this: it passed");
    assert_eq!(shown["image_widths"], serde_json::json!([480]));
    check_says(
        &shown,
        &["Land gently", "came to rest", "choice 3", "angular_velocity", "policy stress played.policy"],
    );
    assert!(
        shown["rows"].as_array().unwrap().iter().all(|row| row[1] == "passed" && row[2] == true),
        "{}",
        shown["rows"]
    );

    workshop.run("policy import lander.onnx --head argmax -o blind.policy");
    let shown = workshop.open_report("blind.report.html", "import-without-environment");
    check_says(&shown, &["nobody has seen it do the task", "not shown", "Note: "]);
}

#[test]
fn a_refusal_and_a_policy_that_learned_nothing_are_not_to_be_flashed() {
    let workshop = with_lander();
    workshop.write("ranges.csv", "x,-0.01,0.01\ny,0,0.01\n");
    workshop.fails(
        "policy import lander.onnx --env LunarLander-v2 --input-range ranges.csv -o cut.policy",
        "cut.report.html",
    );
    let shown = workshop.open_report("cut.report.html", "refused");
    check_says(
        &shown,
        &["Do not flash this: the gate refused it", "No policy was written", "failed", "partly clamped"],
    );
    assert!(texts(&shown, "commands").is_empty() && !workshop.path("cut.policy").exists());

    // An earlier policy keeps its own report.
    workshop.run("policy import lander.onnx --head argmax -o cut.policy");
    let earlier = workshop.text("cut.report.html");
    workshop.fails(
        "policy import lander.onnx --env LunarLander-v2 --input-range ranges.csv -o cut.policy",
        "cut.refused.report.html",
    );
    assert_eq!(workshop.text("cut.report.html"), earlier);

    workshop.run("trainer --env Pendulum-v1 --steps 1 --out idle");
    let page = workshop.text("idle/report.html");
    assert!(page.contains("Do not flash this yet") && page.contains("did not learn"), "{page}");
    workshop.run("trainer export idle/checkpoints/best.safetensors --out exported");
    let page = workshop.text("exported/report.html");
    assert!(page.contains("did not learn") && !page.contains("--resume"), "{page}");
}

#[test]
fn an_environment_that_cannot_draw_costs_only_the_recording() {
    let workshop = with_environments();
    for (class, reason) in [
        ("Raising", "RuntimeError: no screen &lt;img"),
        ("Crashing", "There is no recording"),
        ("Undeclared", "render_modes"),
    ] {
        let notes = workshop.notes(&format!("trainer {SLIDER}:{class} --steps 4096 --force --out {class}"));
        assert!(!notes.contains("Traceback") && !notes.contains("WARN"), "{notes}");
        let page = workshop.text(&format!("{class}/report.html"));
        assert!(page.contains(reason) && !page.contains("<img"), "{class}");
    }
}

#[test]
fn a_report_replaces_no_other_file_and_takes_no_other_policys_stress_test() {
    let workshop = with_lander();
    let import = "policy import lander.onnx --head argmax -o";
    workshop.write("own.report.html", "<p>Mine</p>");
    std::os::unix::fs::symlink("elsewhere", workshop.path("linked.report.html")).unwrap();
    for name in ["own", "linked"] {
        assert!(
            workshop
                .notes(&format!("{import} {name}.policy"))
                .contains(&format!("warning: cannot write {name}.report.html"))
        );
        assert!(workshop.path(&format!("{name}.policy")).exists());
    }
    assert!(workshop.text("own.report.html") == "<p>Mine</p>" && !workshop.path("elsewhere").exists());

    workshop.run(&format!("{import} first.policy"));
    let page = workshop.text("first.report.html");
    let stress = "policy stress first.policy --env LunarLander-v2 --vary action_delay=0..2 --episodes 5";
    for _ in 0..2 {
        workshop.run(stress);
        let stressed = workshop.text("first.report.html");
        assert!(stressed.matches("<svg").count() == 1 && stressed.contains("another environment"));
    }
    workshop.write("first.report.html", &page);
    workshop.write("first.policy", workshop.read("lander.policy"));
    assert!(workshop.json(stress).get("report_html").is_none());
    assert_eq!(workshop.text("first.report.html"), page);
}

#[test]
fn a_pairs_report_names_its_sender_and_that_verdict() {
    let workshop = Workshop::default();
    workshop
        .run("trainer --env BabyAI-GoToObj-v0 --steps 4096 --name pair --force --gate-steps 2000 --out run");
    let findings: Value = serde_json::from_str(&workshop.text("run/pair-sender-quantization.json")).unwrap();
    let verdict = findings["verdict"].as_str().unwrap();
    let shown = workshop.open_report("run/report.html", "pair");
    check_says(
        &shown,
        &[
            "the sender, run/pair-sender.policy",
            &format!("That file's verdict is {verdict}"),
            "The mission: go to",
        ],
    );
    assert!(verdict != "passed" && !texts(&shown, "headings")[0].contains("passed"));
}

#[test]
fn a_policy_that_learns_to_fail_early_gets_no_green_verdict() {
    let workshop = with_environments();
    let page_of = |class| {
        workshop.run(&format!("trainer {SLIDER}:{class} --steps 100000 --force --out {class}"));
        workshop.text(&format!("{class}/report.html"))
    };
    for (class, warning) in [
        ("Quitting", "it succeeds in 0% of its episodes"),
        ("Unlabelled", "may have learned to fail quickly"),
        ("ManyUnlabelled", "may have learned to fail quickly"),
    ] {
        let page = page_of(class);
        assert!(page.contains(warning) && !page.contains("verdict good"), "{page}");
    }
    for page in ["Arriving", "Finishing"].map(page_of) {
        assert!(page.contains("% succeeded") && !page.contains("Warning:</b> the policy"), "{page}");
        assert!(!page.contains("fail quickly"), "{page}");
    }
    workshop.fails(&format!("trainer {SLIDER}:Slidr"), "classes are Arriving, Crashing, Finishing");
}
