use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use policy_runtime::ActOptions;
use policy_runtime::internal::Quad;
use policy_toolchain::internal::{PolicyFile, Recording, Target};
use serde::Serialize;
use simulator::internal::Setup;

#[derive(clap::Args)]
pub struct Arguments {
    /// The .policy file
    file: PathBuf,
    /// One observation for each row, with the columns in order or named by a header
    #[arg(long, value_name = "CSV")]
    input: PathBuf,
    #[arg(long, value_name = "TARGET", default_value = "host", help = Target::help())]
    on: Target,
}

#[derive(Serialize)]
pub struct Actions {
    actions: Vec<Vec<f32>>,
}

pub fn run(arguments: Arguments) -> Result<Actions> {
    let file = PolicyFile::read(&arguments.file)?;
    let spec = file.spec();
    let observations = Recording::read(&arguments.input)?.observations(&spec.observations)?;
    warn_of_saturation(&file, &observations)?;
    let mut agent = arguments.on.agent(&file, &Setup::default())?;
    agent.reset(0)?;
    let mut actions = vec![vec![0.0; spec.actions.len()]; observations.len()];
    for (observation, action) in observations.iter().zip(&mut actions) {
        agent.act(observation, None, action)?;
    }
    Ok(Actions { actions })
}

/// Wrong units or a wrong order of columns show up this way.
fn warn_of_saturation(file: &PolicyFile, observations: &[Vec<f32>]) -> Result<()> {
    let model = file.model();
    let (mut action, mut scratch) =
        (vec![0.0; model.outputs()], vec![Quad::default(); model.scratch_quads()]);
    let mut rows = 0;
    for observation in observations {
        rows += usize::from(model.act(observation, &mut action, &mut scratch, ActOptions::new())? > 0);
    }
    if rows > 0 {
        eprintln!(
            "warning: {rows} of {} rows hold a value beyond the policy's range, which was clamped; `policy check` shows where",
            observations.len()
        );
    }
    Ok(())
}

impl fmt::Display for Actions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.actions.iter().try_for_each(|action| {
            writeln!(f, "{}", action.iter().map(f32::to_string).collect::<Vec<_>>().join(","))
        })
    }
}
