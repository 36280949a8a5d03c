use super::*;

#[test]
fn a_job_that_is_killed_or_whose_sweep_is_stopped_is_finished_by_a_rerun() {
    let workshop = Workshop::default();
    let sweep = start(&mut workshop.command(&LONG));
    let job = freeze(&workshop);
    workshop.fails(&LONG, "another sweep that is still going");
    send(job, Signal::SIGKILL);
    let ending = end(sweep);
    ending.check(1, &["failed"]);
    assert!(
        ending.notes.contains("CartPole-v1-ppo-seed1: its process ended early (signal: 9"),
        "{}",
        ending.notes
    );

    // Only the sweep gets the signal, so it must stop its job itself.
    let sweep = start(&mut workshop.command(&LONG));
    let job = freeze(&workshop);
    send(sweep.id(), Signal::SIGINT);
    send(job, Signal::SIGCONT);
    end(sweep).check(130, &["unfinished"]);
    assert!(job_processes(&workshop).is_empty());

    // The rerun comes while the killed sweep's job is still there.
    let sweep = start(&mut workshop.command(&LONG));
    let orphan = freeze(&workshop);
    send(sweep.id(), Signal::SIGKILL);
    assert_eq!(end(sweep).code, None);
    let sweep = start(&mut workshop.command(&LONG));
    wait_until("the rerun waits", || long_job_file(&workshop, "output.log").contains("waiting for another"));
    send(orphan, Signal::SIGCONT);
    end(sweep).check(0, &["finished"]);
    assert!(job_processes(&workshop).is_empty());
    check_resumed(&workshop, 3);
}

#[test]
fn a_failing_job_stops_no_other_and_only_it_is_tried_again() {
    let workshop = Workshop::default();
    let line = format!(
        "trainer sweep -a ppo -e CartPole-v1 -s 1 2 -j 1 --steps 512 --set learning_rate=1e30,1e-3 {QUICK}"
    );
    for attempts in 1..=2 {
        let ending = end(start(&mut workshop.command(&line)));
        ending.check(1, &["failed", "finished", "failed", "finished"]);
        let (_, error) = ending.notes.split_once("error: 2 of 4 jobs did not finish").unwrap();
        assert!(error.contains("CartPole-v1-ppo-learning_rate=1e30-seed2: "), "{error}");
        assert!(error.contains("training diverged") && !error.contains("0.001"), "{error}");
        let starts = ending.jobs.iter().map(|job| {
            workshop
                .text(&format!("{}/output.log", job["run_dir"].as_str().unwrap()))
                .matches("training in")
                .count()
        });
        assert_eq!(starts.collect::<Vec<_>>(), [attempts, 1, attempts, 1]);
    }
    let page = workshop.text("runs/benchmark/report.html");
    assert!(page.contains("2 of 4 jobs finished") && page.matches("training diverged").count() == 2);
    let rows = sheet(&workshop, "runs/benchmark/report.csv");
    assert_eq!([&rows[1]["variant"], &rows[1]["finished"], &rows[1]["iqm"]], ["learning_rate=1e30", "0", ""]);
}

#[test]
fn a_project_takes_more_seeds_and_refuses_other_settings() {
    let workshop = Workshop::default();
    let line = |flags: &str| format!("trainer sweep -a ppo -e CartPole-v1 -c mine.toml {QUICK} {flags}");
    workshop.write("mine.toml", "steps = 512");
    let policy = workshop.json(&line("-s 1"))["jobs"][0]["policy"].as_str().unwrap().to_owned();
    let before = workshop.read(&policy);

    workshop.fails(&line("-s 1 --steps 1024"), "begun with `steps` = 512, and this sweep has 1024");
    workshop.fails(&line("-s 2 --set gamma=0.5"), "begun with `gamma` = 0.98");
    workshop.write("mine.toml", "steps = 256");
    workshop.fails(&line("-s 1"), "begun with `steps` = 512");
    assert!(!workshop.path("runs/benchmark/CartPole-v1-ppo-seed2").exists());

    workshop.write(&policy, "damaged");
    workshop.run(&line("-s 1 2 --steps 512 --device cpu --threads 1"));
    assert!(workshop.read(&policy) == before);
    workshop.run(&line("-s 3 --steps 512"));
    assert_eq!(sheet(&workshop, "runs/benchmark/report.csv")[0]["finished"], "3");
}

#[test]
fn a_project_stored_in_version_1_is_reported_and_not_run_again() {
    let workshop = Workshop::default();
    fs::create_dir(workshop.path("runs")).unwrap();
    let golden = end_to_end::repository("tests/golden/sweep-version-1");
    end_to_end::succeed(Command::new("cp").arg("-r").arg(golden).arg(workshop.path("runs/benchmark")));
    let line = format!("trainer sweep -a ppo -e CartPole-v1 -s 1 --steps 512 --set hidden=4 {QUICK}");
    assert_eq!(workshop.json(&line)["jobs"][0]["steps"], 512);
    assert_eq!(long_job_file(&workshop, "output.log"), "");

    let newer = long_job_file(&workshop, "job.json").replace("\"version\": 1", "\"version\": 2");
    workshop.write(&format!("{LONG_FOLDER}/job.json"), newer);
    workshop.fails(&line, "it has version 2");
}
