//! One run, from its settings to its exported policy.

mod advice;
mod budget;
mod curriculum;
mod events;
mod experiment;
mod export;
mod extras;
mod fine_tuning;
mod folder;
mod from_checkpoint;
mod growing_file;
mod interface;
mod log;
mod named;
mod options;
mod outcome;
mod prepare;
mod quiet_fields;
mod report;
mod reporter;
pub(crate) mod selection;
mod session;
mod shared_log;
#[cfg(feature = "torch")]
mod short_run;
mod teacher;
mod training_env;

use anyhow::Result;
use policy_toolchain::internal::Output;
use policy_toolchain::{Observer, PolicyFile, Report};
use simulator::internal::Sampling;

use crate::config::Config;
use crate::nn::Engine;
use crate::settings::name_of;
pub(crate) use experiment::{Experiment, Learned, NamedFolder, Registry, Stored, TaskPlugin};
pub(crate) use export::Exporter;
pub(crate) use extras::Extras;
pub(crate) use folder::{Folder, PolicyFiles, holds_run};
pub(crate) use from_checkpoint::export_checkpoint;
pub(crate) use log::returns_in;
pub(crate) use named::named_by;
pub use options::TrainOptions;
pub use outcome::Outcome;
pub(crate) use prepare::{Request, train};
use reporter::Reporter;
pub(crate) use session::{EvaluationRecord, Session};
pub(crate) use shared_log::inert;
#[cfg(feature = "torch")]
pub(crate) use short_run::{ShortRun, short_run};
pub(crate) use teacher::warn_of_shortfall;
pub(crate) use training_env::TrainingEnv;

/// What every part of a run works with.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub config: &'a Config,
    pub env: &'a TrainingEnv<'a>,
    pub experiment: &'a dyn Experiment,
    pub engine: Engine,
    reporter: &'a Reporter<'a>,
}

impl<'a> Run<'a> {
    pub(crate) fn observer(&self) -> &'a dyn Observer {
        self.reporter
    }

    /// Returns a run in the same environment with other settings.
    pub(crate) fn with_config(self, config: &'a Config) -> Self {
        Self { config, ..self }
    }

    /// Trains in a new folder or in the one that is resumed, and exports the policy. `copy` is a second place for it.
    fn execute(
        self,
        mut session: Session,
        resumed: Option<Folder>,
        request: &Request,
        copy: Option<Output>,
    ) -> Result<Outcome> {
        let extras = request.extras;
        self.experiment.check_outputs(self.config, extras)?;
        let folder = match resumed {
            Some(folder) => {
                self.experiment.check_resumes(self.config, folder.path())?;
                session.restore(&folder).map(|()| folder)?
            }
            None => self.create_folder(request)?,
        };
        extras.check_beside(&folder, self)?;
        folder.write_inputs(self)?;
        self.reporter.set_resume_flags(extras.resume_flags(folder.path()));
        self.announce(&folder, session.steps());

        session.train(&folder, request.terminal.filter(|_| extras.render))?;
        self.experiment.after_training(&session, &folder)?;
        if let Some(path) = &extras.log_csv_path {
            let returns = returns_in(folder.path())?;
            if returns.is_empty() {
                self.observer().warn(format!("no episode ended, so {} gets no rows", path.display()));
            }
            let rows = shared_log::rows(self.config, extras.label.as_deref(), &returns)?;
            shared_log::append(path, &rows, request.options.resume.is_some())?;
        }

        let exporter = Exporter::new(&session, &folder);
        let outcome = exporter.export(session.into_policy(&folder)?)?;
        if let Some(copy) = copy {
            let file = PolicyFile::read(&outcome.policy)?;
            copy.write(file.bytes())?;
            self.observer().warn_on(Report::remove_stale_beside(copy.path(), &file));
        }
        Ok(outcome)
    }

    fn create_folder(self, Request { options, extras, .. }: &Request) -> Result<Folder> {
        let named = self.experiment.named_folder(self.config).filter(|_| extras.log_dir.is_none());
        let path = options.out.clone().or(named.map(|named| named.path));
        Folder::create(path.as_deref(), extras.log_dir.as_deref().unwrap_or("runs".as_ref()), self)
    }

    /// Says where and how the run trains, and anything about it that the user may not expect.
    fn announce(self, folder: &Folder, steps_done: u64) {
        let config = self.config;
        let observer = self.observer();
        observer.status(format!("training in {}, with {}", folder.path().display(), self.engine));
        if let Some(warning) = config.too_few_updates().filter(|_| steps_done < config.run().steps) {
            observer.warn(warning);
        }
        for draw in self.env.task.draws().iter().filter(|draw| draw.ends[0] != draw.ends[1]) {
            let verb =
                if draw.sampling == Sampling::Curriculum { "training moves" } else { "each episode draws" };
            observer.status(format!("{verb} {draw}"));
        }
        if let [_, ..] = &self.env.task.setup().privileged[..] {
            let reader = match self.env.task.setup().reveal_privileged {
                true => "this teacher reads",
                false if config.algorithm.has_critic => "only the critic reads",
                false => "the policy does without",
            };
            let names = &self.env.task.setup().privileged;
            let (listed, rest) = names.split_at(names.len().min(6));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            observer.status(format!("{reader} the privileged {}{more}", listed.join(", ")));
        }
        let network = config.network();
        if self.env.teacher.is_some() && network.is_recurrent() {
            let cell = name_of(&network.memory);
            observer.status(format!("the student remembers with a {cell} of {} units", network.memory_size));
        }
        if let Some(image) = self.env.task.spec().image {
            let reading = match config.architecture.has_convolutions() {
                true => format!("by the {} network", config.architecture.name),
                false => "as plain numbers, with no convolutions".into(),
            };
            let height = image.height;
            let width = image.width;
            let depth = image.depth();
            observer.status(format!(
                "the picture has {height} rows, {width} columns and {depth} channels, and is read {reading}"
            ));
        }
    }
}
