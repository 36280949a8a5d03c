//! Writes a trained policy as ONNX and as a gated `.policy`, and scores it.

use anyhow::{Context, Result};
use policy_toolchain::internal::{
    Agent, FloatAgent, HostAgent, Progress, Purpose, play_all, remember_interpreter, remove_stale_report,
    write_atomically,
};
use policy_toolchain::{Cost, PolicyFile, Score, export_onnx};
use policy_toolchain::{FloatPolicy, QuantizeOptions, Quantized, quantize};
use simulator::internal::EnvFactory;

use super::quiet_fields::hold_unneeded;
use super::{Folder, Learned, Outcome, PolicyFiles, Run, Session, warn_of_shortfall};

/// The last stage of a run.
pub(crate) struct Exporter<'a> {
    pub run: Run<'a>,
    pub folder: &'a Folder,
    pub(super) steps: u64,
    pub(super) train_seconds: f64,
    /// Whether training has just taken all its steps.
    pub(super) has_run_out: bool,
}

/// A quantized policy that has been written.
pub(crate) struct Gated {
    pub file: PolicyFile,
    pub quantized: Quantized,
}

impl<'a> Exporter<'a> {
    pub(super) fn new(session: &Session<'a>, folder: &'a Folder) -> Self {
        Self {
            run: session.run,
            folder,
            steps: session.steps(),
            train_seconds: session.train_seconds(),
            has_run_out: session.has_run_out(),
        }
    }

    pub(super) fn export(&self, mut learned: Learned) -> Result<Outcome> {
        let Run { env, experiment, reporter, .. } = self.run;
        let export = || {
            let envs = experiment.evaluation_envs(env, &learned);
            hold_unneeded(&mut learned.policies[0], &learned.quiet_fields, envs.as_ref(), &self.progress())?;
            // These come first, so that the float policies are kept whatever the gate says.
            for (policy, files) in learned.policies.iter().zip(self.files()) {
                write_atomically(&files.onnx, &export_onnx(policy)?)?;
            }
            experiment.export(self, learned)
        };
        let mut outcome = reporter.finishing(env.used.in_order(export))?;
        outcome.report_html = self.write_report(&mut outcome.report, &outcome.policy);
        Ok(outcome)
    }

    /// Gates and scores the first policy, which is all that most runs have.
    pub(crate) fn export_first(&self, learned: &Learned) -> Result<Outcome> {
        let envs = self.run.experiment.evaluation_envs(self.run.env, learned);
        let envs = envs.as_ref();
        let policy = &learned.policies[0];
        let gated = self.gate(policy, envs, &self.files()[0])?;
        let mut outcome = self.outcome(&gated, envs, policy, envs)?;
        if let Some(teacher) = &self.run.env.teacher {
            let agent = HostAgent::set_up(teacher.file.model(), self.run.env.task.setup());
            let teachers_return = self.score(&agent, &teacher.own_envs(envs))?.mean_return;
            warn_of_shortfall(outcome.mean_return, teachers_return, "--steps", self.run.observer());
            outcome.teacher_mean_return = Some(teachers_return);
        }
        Ok(outcome)
    }

    pub(crate) fn files(&self) -> Vec<PolicyFiles> {
        self.run.experiment.policy_files(self.folder.path())
    }

    /// Quantizes a policy, and writes it if the gate lets it through in these environments.
    pub(crate) fn gate(&self, policy: &FloatPolicy, envs: &EnvFactory, files: &PolicyFiles) -> Result<Gated> {
        let gate = self.run.config.gate();
        let observer = self.run.observer();
        let title = &files.title;
        if let ignored @ [_, ..] = &policy.ignored_fields()[..] {
            observer.status(format!(
                "{title} ignores what hardly varied in training, or never: {}",
                ignored.join(", ")
            ));
        }
        observer.status(format!("quantizing {title}, and checking the result against the floats"));
        let mut options = QuantizeOptions::with_factory(envs);
        gate.apply(&mut options);
        options.observer = observer;
        let quantized = quantize(policy, &options)?;
        observer.status(&quantized);
        write_atomically(&files.gate_json, quantized.report_json().as_bytes())?;
        if let Some(path) = files.set_policy_aside(quantized.policy_file().ok())? {
            observer.status(format!("{title} from before is now {}", path.display()));
        }
        if quantized.policy_file().is_err()
            && let Some(path) = self.write_report(&mut self.report_on(&quantized, None)?, &files.policy)
        {
            observer.status(format!("report       {}", path.display()));
        }
        let refusal =
            || format!("{} was not written (resume with {})", files.policy.display(), gate.remedies(true));
        let file = quantized.policy_file().with_context(refusal)?;
        // The new report comes only after the scoring, which may be interrupted.
        observer.warn_on(remove_stale_report(&self.report_path(), file));
        write_atomically(&files.policy, file.bytes())?;
        remember_interpreter(file, &self.run.env.task, observer);
        Ok(Gated { file: file.clone(), quantized })
    }

    /// Scores and describes the first policy, which plays in `envs`, and its float original, which plays in `float_envs`.
    pub(crate) fn outcome(
        &self,
        gated: &Gated,
        envs: &EnvFactory,
        float: &FloatPolicy,
        float_envs: &EnvFactory,
    ) -> Result<Outcome> {
        let policy = self.files().remove(0).policy;
        let cost = Cost::of(&gated.file);
        let score = self.score(&HostAgent::set_up(gated.file.model(), &gated.file.setup()?), envs)?;
        let float_mean_return = self.score(&FloatAgent::new(float), float_envs)?.mean_return;
        let mut report = self.report_on(&gated.quantized, Some(&score))?;
        report.record(&gated.file, envs, self.run.observer());
        Ok(Outcome {
            run_dir: self.folder.path().to_owned(),
            sender: None,
            engine: self.run.engine.name().to_owned(),
            device: self.run.engine.device_name(),
            steps: self.steps,
            train_seconds: self.train_seconds,
            mean_return: score.mean_return,
            mean_length: score.mean_length,
            success_rate: score.success_rate,
            info: score.info.clone(),
            float_mean_return,
            gate: gated.quantized.verdict(),
            float_policy: float.clone(),
            sender_cost: None,
            teacher_mean_return: None,
            trial_returns: Vec::new(),
            wrong_edges: Vec::new(),
            training_lines: String::new(),
            policy_lines: format!("{}policy       {}", self.cost_lines(&cost), policy.display()),
            policy,
            cost,
            share_ended: score.share_ended(),
            report,
            report_html: None,
        })
    }

    /// Returns the lines that give a policy's size, and its time on the run's chip.
    pub(crate) fn cost_lines(&self, cost: &Cost) -> String {
        cost.lines([self.run.config.gate().chip.0])
    }

    /// Plays the episodes that are kept for the reported score.
    fn score(&self, agent: &(impl Agent + Clone + Sync), envs: &EnvFactory) -> Result<Score> {
        let seeds =
            (0..self.run.config.monitoring().scored_episodes).map(|index| Purpose::Report.seed(index));
        let progress = self.progress();
        progress.start("scoring")?;
        Ok(Score::new(&play_all(&progress.counting(envs), agent, seeds)?))
    }

    pub(super) fn progress(&self) -> Progress<'a> {
        Progress::new(self.run.observer())
    }
}
