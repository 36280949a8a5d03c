//! An environment may keep a curriculum of its own, so a policy is evaluated in the copies as training left them.
//!
//! The attributes that use has changed in a Python copy are written into a new copy for each episode. If that does not
//! give a copy that behaves like the used one, or the environment is written in Rust, the used copies themselves play.

mod loan;
mod probe;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use policy_toolchain::internal::{FloatAgent, Progress, Purpose, decimals, play};
use policy_toolchain::{FloatPolicy, Observer};
use rayon::prelude::*;
use simulator::internal::{Attributes, Concurrency, MakeEnv, Task};
use simulator::{Env, Error};

use crate::checkpoint::Checkpoint;
use loan::{Idle, Loan};
use probe::{Sample, differ, mean_return};

const ATTRIBUTES: &str = "episodes.attributes";
/// Evaluations take turns among at most this many of the training copies.
const MAX_COPIES: usize = 48;
/// If this many episodes are the same to the bit in used and in new copies, no more are compared.
const EXACT_EPISODES: usize = 8;
const COMPARED_EPISODES: usize = 48;
/// The comparison's episodes lie beyond any that choose a policy.
const FIRST_EPISODE: usize = 1 << 28;

/// The copies in which a policy is evaluated.
#[derive(Clone, Default)]
enum EvaluationCopies {
    #[default]
    New,
    /// The policy is evaluated in new copies, each of which is given the attributes of a used one.
    Rebuilt(Arc<[String]>),
    /// The policy is evaluated in the training copies themselves.
    Used,
}

/// The training copies of an environment that the user wrote. It holds nothing for any other.
#[derive(Default)]
pub(super) struct UsedCopies {
    /// An entry for each copy, which has attributes if it is a Python one.
    attributes: Mutex<Vec<Option<Attributes>>>,
    idle: Idle,
    evaluators: Mutex<EvaluationCopies>,
}

impl UsedCopies {
    /// Makes copies to train in.
    pub(super) fn make(
        &self,
        task: &Task,
        count: usize,
        processes: usize,
    ) -> Result<Vec<Box<dyn Env>>, Error> {
        if !may_differ_once_used(task) {
            return task.copies(count, processes);
        }
        let copies = task.tracked_copies(count, processes)?;
        let mut all = lock(&self.attributes);
        let lend = |(env, attributes)| {
            all.push(attributes);
            Box::new(Loan::for_training(all.len() - 1, env, &self.idle)) as _
        };
        Ok(copies.into_iter().map(lend).collect())
    }

    /// Makes a copy to evaluate a policy in.
    pub(super) fn make_for_evaluation(&self, task: &Task) -> Result<Box<dyn Env>, Error> {
        let evaluators = lock(&self.evaluators).clone();
        match evaluators {
            EvaluationCopies::New => task.make(),
            EvaluationCopies::Rebuilt(attributes) => task.make_with(attributes),
            EvaluationCopies::Used => Ok(Box::new(self.borrow()?)),
        }
    }

    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        if let Some(attributes) = self.read(usize::MAX)? {
            checkpoint.put_blob(ATTRIBUTES, serde_json::to_vec(&attributes)?);
        }
        Ok(())
    }

    /// Brings each copy to where it was before its stored episode started.
    pub(super) fn restore(&self, checkpoint: &Checkpoint) -> Result<()> {
        let Ok(stored) = checkpoint.blob(ATTRIBUTES) else { return Ok(()) };
        let stored: Vec<String> = serde_json::from_slice(stored)?;
        for (attributes, stored) in lock(&self.attributes).iter().flatten().zip(&stored) {
            attributes.write(stored)?;
        }
        self.evaluate_with((!stored.is_empty()).then(|| stored.into_iter().take(MAX_COPIES).collect()));
        Ok(())
    }

    /// Runs an evaluation in the middle of training, which must not disturb the training copies.
    pub(super) fn evaluate<T>(&self, mut evaluate: impl FnMut() -> Result<T>) -> Result<T> {
        let attributes = self.read(MAX_COPIES)?;
        let are_rebuilt = attributes.is_some();
        self.evaluate_with(attributes);
        match evaluate() {
            // Some attributes, such as handles, are of no use to another copy. Any other fault shows again.
            Err(_) if are_rebuilt => {
                self.evaluate_with(None);
                evaluate()
            }
            result => result,
        }
    }

    /// Plays about this many steps in each copy, to stand in for use that a checkpoint could not store.
    pub(super) fn replay_use(&self, policy: &FloatPolicy, steps: u64, observer: &dyn Observer) -> Result<()> {
        let progress = Progress::new(observer);
        progress.start("bringing the copies of the environment to where training left them")?;
        let mut seeds = (FIRST_EPISODE + COMPARED_EPISODES..).map(|index| Purpose::Selection.seed(index));
        for env in lock(&self.idle).values_mut().take(MAX_COPIES) {
            let mut agent = FloatAgent::new(policy);
            let mut played = 0;
            while let Some(seed) = seeds.next().filter(|_| played < steps) {
                progress.tick()?;
                played += play(env.as_mut(), &mut agent, seed)?.length;
            }
        }
        Ok(())
    }

    /// Compares the used copies with new ones once training has let go of them, and settles which to evaluate in.
    pub(super) fn choose_evaluation_copies(
        &self,
        task: &Task,
        policy: &FloatPolicy,
        observer: &dyn Observer,
    ) -> Result<()> {
        if !may_differ_once_used(task) {
            return Ok(());
        }
        let evaluators = self.compare(task, &FloatAgent::new(policy), observer);
        let evaluators =
            evaluators.context("cannot compare the used copies of the environment with new ones")?;
        if !matches!(evaluators, EvaluationCopies::Used) {
            lock(&self.idle).clear();
        }
        *lock(&self.evaluators) = evaluators;
        Ok(())
    }

    /// Whether a policy can be evaluated in new copies, as use has made no difference.
    pub(super) fn are_like_new(&self) -> bool {
        matches!(*lock(&self.evaluators), EvaluationCopies::New)
    }

    /// Whether a policy is evaluated in the training copies themselves. Nothing could then be stored of what use has done to them.
    pub(super) fn are_evaluated_in(&self) -> bool {
        matches!(*lock(&self.evaluators), EvaluationCopies::Used)
    }

    /// Runs `work`. The used copies change as they play, so if a policy is evaluated in them, one thread keeps their order fixed.
    pub(super) fn in_order<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match self.are_evaluated_in() {
            true => rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(work),
            false => work(),
        }
    }

    fn compare(&self, task: &Task, agent: &FloatAgent, observer: &dyn Observer) -> Result<EvaluationCopies> {
        let progress = Progress::new(observer);
        progress.start("comparing the used copies of the environment with new ones")?;
        let rebuilt = match self.read(MAX_COPIES)? {
            Some(attributes) => EvaluationCopies::Rebuilt(attributes.into()),
            // Attributes that were restored show only after a reset.
            None => lock(&self.evaluators).clone(),
        };
        let sample = |env: &mut dyn Env, episode| {
            progress.tick()?;
            Sample::new(env, agent, Purpose::Selection.seed(FIRST_EPISODE + episode))
        };
        let per_thread = if task.concurrency() == Concurrency::Threads { 1 } else { usize::MAX };
        let mut used = Vec::new();
        let mut new = Vec::new();
        let mut starts = Vec::new();
        for episodes in [0..EXACT_EPISODES, EXACT_EPISODES..COMPARED_EPISODES] {
            for episode in episodes.clone() {
                let mut copy = self.borrow()?;
                used.push(sample(&mut copy, episode)?);
                starts.extend(
                    lock(&self.attributes)[copy.number()].as_ref().map(Attributes::read).transpose()?,
                );
            }
            let in_new_copy = |episode| sample(task.make()?.as_mut(), episode);
            new.extend(
                episodes
                    .into_par_iter()
                    .with_min_len(per_thread)
                    .map(in_new_copy)
                    .collect::<Result<Vec<_>>>()?,
            );
            if used.iter().zip(&new).all(|(used, new)| used.hash == new.hash) {
                return Ok(EvaluationCopies::New);
            }
        }

        let in_rebuilt_copy =
            |(episode, start): (usize, String)| sample(task.make_with([start].into())?.as_mut(), episode);
        let again: Result<Vec<_>> =
            starts.into_par_iter().with_min_len(per_thread).enumerate().map(in_rebuilt_copy).collect();
        progress.tick()?;
        let can_rebuild = matches!(rebuilt, EvaluationCopies::Rebuilt(_))
            && again.is_ok_and(|again| !differ(&used, &again));
        if !differ(&used, &new) {
            return Ok(if can_rebuild { rebuilt } else { EvaluationCopies::New });
        }
        let in_used = mean_return(&used);
        let in_new = mean_return(&new);
        let digits = decimals(in_used);
        observer.note(format!(
            "a used copy of the environment and a new one differ, as with a curriculum: the policy returns \
             {in_used:.digits$} and {in_new:.digits$}. It is judged on the used ones, while `policy eval` plays new ones"
        ));
        if can_rebuild {
            return Ok(rebuilt);
        }
        observer.note(
            "that difference is not in plain Python attributes, so checkpoints and the evaluations during training lack it",
        );
        Ok(EvaluationCopies::Used)
    }

    fn borrow(&self) -> Result<Loan, Error> {
        Loan::for_evaluation(&self.idle, lock(&self.attributes).len().min(MAX_COPIES))
    }

    fn evaluate_with(&self, attributes: Option<Vec<String>>) {
        *lock(&self.evaluators) = attributes
            .map_or(EvaluationCopies::New, |attributes| EvaluationCopies::Rebuilt(attributes.into()));
    }

    /// Returns the changed attributes of the first copies, unless none has any.
    fn read(&self, copies: usize) -> Result<Option<Vec<String>>, Error> {
        let all = lock(&self.attributes);
        let changed =
            all.iter().flatten().take(copies).map(Attributes::read).collect::<Result<Vec<_>, _>>()?;
        Ok(changed.iter().any(|changed| !changed.is_empty()).then_some(changed))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns whether used copies must be compared with new ones. A batched simulator is evaluated in its used copies anyway.
fn may_differ_once_used(task: &Task) -> bool {
    task.is_users_own() && task.spec().batched_copies.is_none()
}
