use end_to_end::slurm::Cluster;
use end_to_end::succeed;

use super::*;

const NAME: &str = r#"=1+1, it's "a" $(touch ran) `touch ran` <script>alert(1)</script> %j"#;

#[test]
fn names_stay_text_in_the_script_the_page_and_the_sheets() {
    let (workshop, cluster) = (Workshop::with_python(), Cluster::start());
    let mut command = workshop.command(&format!(
        "trainer sweep -a ppo -e gym:environments.py:Counter-v0 -s 1 --steps 512 --python ./python --on slurm {QUICK}"
    ));
    let setting = format!("env_arg=fault={NAME}");
    command.args(["-p", NAME, "--set", &setting, "--set", "env_arg=fault=plain"]);
    let ending = end(start(cluster.serve(&mut command)));
    ending.check(0, &["finished"; 2]);
    assert!(!workshop.path("ran").exists());
    let stored = workshop.text(&format!("{}/config.toml", ending.jobs[0]["run_dir"].as_str().unwrap()));
    assert!(stored.contains("$(touch ran) `touch ran` <script>alert(1)</script> %j"), "{stored}");

    let file = |name: &str| format!("runs/{NAME}/{name}");
    assert!(workshop.path(&file("slurm.log")).exists());
    let page = workshop.text(&file("report.html"));
    // The escaped name appears in the title, the heading, the table and the legend.
    assert!(!page.contains("<script") && page.matches("&lt;script&gt;alert(1)").count() == 4, "{page}");
    let row = &sheet(&workshop, &file("report.csv"))[0];
    assert_eq!([&row["project"], &row["variant"]], [&format!("'{NAME}"), &setting]);
    for name in ["jobs.csv", "curves.csv"] {
        assert_eq!(sheet(&workshop, &file(name))[0]["variant"], setting);
    }

    // A shell reads a dry run's line as the words that were meant.
    let line = String::from_utf8(succeed(command.arg("--dry-run")).stdout).unwrap();
    let line =
        serde_json::from_str::<Value>(&line).unwrap()["jobs"][0]["command"].as_str().unwrap().to_owned();
    let mut shell = Command::new("sh");
    let words =
        succeed(shell.args(["-c", &format!("printf '%s\\n' {line}")]).current_dir(workshop.path(".")));
    assert!(String::from_utf8(words.stdout).unwrap().lines().any(|word| word == setting));

    // Slurm has another rule for a name with a backslash.
    let mut command = workshop.command(&format!(
        r"trainer sweep -a ppo -e CartPole-v1 -s 1 --steps 256 -p a\b%j --on slurm {QUICK}"
    ));
    end(start(cluster.serve(&mut command))).check(0, &["finished"]);
    assert!(workshop.path(r"runs/a\b%j/slurm.log").exists());
}
