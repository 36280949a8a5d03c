//! Runs a real Slurm cluster of one node with two CPUs, on loopback, with all its files in a temporary folder.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{HINT, succeed, wait_until};

/// This script runs a daemon, and stops it when standard input closes, which happens however the test ends.
const TETHER: &str = r#"PATH=$PATH:/usr/sbin; "$@" & read -r _; kill $!; wait"#;

/// A cluster runs until it is dropped. Jobs in its partition `urgent` pre-empt the others, which are requeued.
pub struct Cluster {
    folder: TempDir,
    daemons: Vec<Child>,
}

impl Cluster {
    /// Starts a cluster, and returns once its node takes jobs.
    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts a cluster like [`Self::start`], with more lines for `slurm.conf`.
    pub fn start_with(settings: &str) -> Self {
        let mut cluster = Self { folder: TempDir::new().unwrap(), daemons: Vec::new() };
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [controller_port, node_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let user = String::from_utf8(succeed(Command::new("id").arg("-un")).stdout).unwrap();
        let (user, folder) = (user.trim(), cluster.folder.path().display());
        // A requeued job is held for `cred_expire` seconds, and 5 is the least.
        let configuration = format!(
            "ClusterName=test
            SlurmctldHost=localhost(127.0.0.1)
            SlurmctldPort={controller_port}
            SlurmdPort={node_port}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser={user}
            SlurmdUser={user}
            AuthType=auth/none
            CredType=cred/none
            AuthInfo=cred_expire=5
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MpiDefault=none
            MailProg=/bin/true
            StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/slurmd.pid
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,sched_interval=1
            PreemptType=preempt/partition_prio
            PreemptMode=REQUEUE
            {settings}
            NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2
            PartitionName=usual Nodes=node PriorityTier=1 Default=YES
            PartitionName=urgent Nodes=node PriorityTier=2\n"
        );
        fs::write(cluster.folder.path().join("slurm.conf"), configuration).unwrap();
        for line in ["slurmctld -D", "slurmd -D -N node"] {
            let log = File::options().create(true).append(true).open(cluster.folder.path().join("log"));
            let mut command = Command::new("sh");
            cluster.serve(&mut command).args(["-c", TETHER, "sh"]).args(line.split(' '));
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log.unwrap());
            cluster.daemons.push(command.spawn().expect(HINT));
        }
        let mut sinfo = Command::new("sinfo");
        cluster.serve(&mut sinfo).args(["--noheader", "--format=%T"]);
        wait_until("the node is idle", || sinfo.output().expect(HINT).stdout == b"idle\n");
        cluster
    }

    /// Points a command, and the Slurm commands that it runs, at this cluster.
    pub fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("SLURM_CONF", self.folder.path().join("slurm.conf"))
    }

    /// Runs a Slurm command that must succeed, and returns its standard output. `line` is split at spaces.
    pub fn ask(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        String::from_utf8(succeed(self.serve(&mut command)).stdout).unwrap()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
            // Jobs would outlive the daemons, so they are killed first.
            self.serve(Command::new("scancel").args(["--me", "--full", "--signal=KILL"])).output().ok();
        }
        for daemon in self.daemons.iter_mut().rev() {
            daemon.wait().ok();
        }
    }
}
