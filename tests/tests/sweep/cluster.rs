use std::io::{BufRead, BufReader};

use end_to_end::slurm::Cluster;

use super::*;

fn submit(cluster: &Cluster, workshop: &Workshop, line: &str) -> Child {
    start(cluster.serve(&mut workshop.command(&format!("{line} --on slurm"))))
}

#[test]
fn slurm_gives_the_local_policies_and_a_failing_job_stops_no_other() {
    let (workshop, cluster) = (Workshop::default(), Cluster::start());
    let line = format!(
        "trainer sweep -a ppo dqn -e CartPole-v1 -s 1 --steps 1536 --set learning_rate=1e30,1e-3 {QUICK}"
    );
    let remote = end(submit(&cluster, &workshop, &format!("{line} -p remote")));
    let local = end(start(&mut workshop.command(&format!("{line} -p local -j 1 --threads 2"))));
    let [local_policies, remote_policies] = [&local, &remote].map(|ending| {
        ending.check(1, &["failed", "finished", "failed", "finished"]);
        assert!(ending.notes.contains("\n  CartPole-v1-dqn-learning_rate=1e30-seed1: "), "{}", ending.notes);
        let paths = ending.jobs.iter().filter_map(|job| job["policy"].as_str());
        paths.map(|path| workshop.read(path)).collect::<Vec<_>>()
    });
    assert!(local_policies == remote_policies && local_policies[0] != local_policies[1]);
    assert_eq!(workshop.text("runs/local/curves.csv"), workshop.text("runs/remote/curves.csv"));
    let states = cluster.ask("squeue --noheader --states=all --array --sort=i --format=%K:%T");
    assert_eq!(states, "0:FAILED\n1:COMPLETED\n2:FAILED\n3:COMPLETED\n");

    let refused = end(submit(&cluster, &workshop, &format!("{line} -p remote --sbatch --partition=absent")));
    assert!(refused.code == Some(1) && refused.notes.contains("invalid partition"), "{}", refused.notes);
}

#[test]
fn a_pre_empted_job_resumes() {
    let (workshop, cluster) = (Workshop::default(), Cluster::start());
    let sweep = submit(&cluster, &workshop, &LONG);
    // Slurm wakes a job that it is to end.
    freeze(&workshop);
    cluster.ask("sbatch --partition=urgent --cpus-per-task=2 --output=/dev/null --wrap=true");
    end(sweep).check(0, &["finished"]);
    assert!(workshop.text("runs/benchmark/slurm.log").contains("DUE TO PREEMPTION"));
    check_resumed(&workshop, 1);
}

#[test]
fn a_job_that_is_killed_on_slurm_is_finished_by_a_rerun_and_never_submitted_twice() {
    let (workshop, cluster) = (Workshop::default(), Cluster::start());
    let sweep = submit(&cluster, &workshop, &LONG);
    send(freeze(&workshop), Signal::SIGKILL);
    let ending = end(sweep);
    ending.check(1, &["unfinished"]);
    assert!(ending.notes.contains("CartPole-v1-ppo-seed1: it was stopped"), "{}", ending.notes);

    let sweep = submit(&cluster, &workshop, &LONG);
    freeze(&workshop);
    send(sweep.id(), Signal::SIGINT);
    end(sweep).check(130, &["unfinished"]);
    assert_eq!(cluster.ask("squeue --noheader"), "");

    // A sweep that is killed leaves its array to Slurm, and the rerun takes it over.
    let sweep = submit(&cluster, &workshop, &LONG);
    let job = freeze(&workshop);
    send(sweep.id(), Signal::SIGKILL);
    assert_eq!(end(sweep).code, None);
    let mut sweep = submit(&cluster, &workshop, &LONG);
    let mut note = String::new();
    BufReader::new(sweep.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    assert!(note.starts_with("waiting for the jobs that an earlier sweep submitted"), "{note}");
    send(job, Signal::SIGCONT);
    end(sweep).check(0, &["finished"]);
    assert_eq!(cluster.ask("squeue --noheader --states=all --array").lines().count(), 3);
    check_resumed(&workshop, 2);
}
