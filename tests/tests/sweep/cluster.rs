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
    // Slurm wakes a frozen job in order to end it.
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

#[test]
fn a_sweep_past_the_largest_array_is_split_even_where_the_queue_is_short() {
    let cluster = Cluster::start_with("MaxArraySize=2");
    let workshop = Workshop::default();
    let refuses_third =
        r#"echo "$@" >> calls; [ "$(wc -l < calls)" != 3 ] || { echo queue is full >&2; exit 1; }"#;
    let line = format!("trainer sweep -a ppo -e CartPole-v1 -s 1 2 3 4 5 --steps 256 --on slurm {QUICK}");
    let mut command =
        with_stand_ins(&workshop, &line, &["sbatch"], &format!(r#"{refuses_third}; real "$@""#));
    let ending = end(start(cluster.serve(&mut command)));
    ending.check(0, &["finished"; 5]);
    assert!(ending.notes.contains("queue is full"), "{}", ending.notes);
    let calls = workshop.text("calls");
    let calls: Vec<_> = calls.lines().collect();
    assert_eq!(calls.len(), 4);
    assert!(calls[1].contains("--array=0-1%6 --dependency=afterany:1 "), "{calls:?}");
    assert!(calls[3].contains("--array=0-0%6 --parsable"), "{calls:?}");
}

/// Two real clusters would need an accounting database. Instead, scripts send `--clusters=far` to the test's
/// cluster, and act as an empty cluster without that option.
#[test]
fn jobs_are_followed_and_cancelled_on_the_cluster_that_sbatch_is_told() {
    let (workshop, cluster) = (Workshop::default(), Cluster::start());
    let far = r#"case " $* " in *" --clusters=far "*) ;; *) exit 0 ;; esac
        for word; do shift; [ "$word" = --clusters=far ] || set -- "$@" "$word"; done
        case $0 in
            *sbatch) echo "$(real "$@");far" ;;
            *squeue) echo "CLUSTER: far"; real "$@" ;;
            *) real "$@" ;;
        esac"#;
    let submit = |flags: &str| {
        let line = format!("{} --on slurm {flags}", *LONG);
        start(cluster.serve(&mut with_stand_ins(
            &workshop,
            &line,
            &["sbatch", "squeue", "scancel", "scontrol"],
            far,
        )))
    };
    let sweep = submit("--sbatch --clusters=far");
    freeze(&workshop);
    send(sweep.id(), Signal::SIGINT);
    end(sweep).check(130, &["unfinished"]);
    assert_eq!(cluster.ask("squeue --noheader"), "");

    // A rerun finds the jobs of a sweep that was killed, even without the option.
    let sweep = submit("--sbatch --clusters=far");
    let job = freeze(&workshop);
    send(sweep.id(), Signal::SIGKILL);
    end(sweep);
    let mut sweep = submit("");
    let mut note = String::new();
    BufReader::new(sweep.stderr.as_mut().unwrap()).read_line(&mut note).unwrap();
    assert!(note.starts_with("waiting for the jobs that an earlier sweep submitted"), "{note}");
    send(job, Signal::SIGCONT);
    end(sweep).check(0, &["finished"]);
}

/// Returns a command for which a shell script replaces each of `programs`. In the script, `real` runs the original.
fn with_stand_ins(workshop: &Workshop, line: &str, programs: &[&str], script: &str) -> Command {
    let path = std::env::var("PATH").unwrap();
    fs::create_dir_all(workshop.path("bin")).unwrap();
    for program in programs {
        let text = format!("#!/bin/sh\nreal() {{ PATH='{path}' {program} \"$@\"; }}\n{script}\n");
        // A file that this process has open for writing could not be run while another test forks.
        let mut writer = Command::new("sh");
        writer.args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#]);
        end_to_end::succeed(writer.arg(workshop.path(&format!("bin/{program}"))).arg(text));
    }
    let mut command = workshop.command(line);
    command.env("PATH", format!("{}:{path}", workshop.path("bin").display()));
    command
}
