//! Overcooked's part of the toolchain: layout files, partners, and a game on the page of `policy serve`.

mod cooking;
mod flags;
mod menu;
mod partner;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use simulator::internal::{Setup, Task};
use simulator::tasks::overcooked::{FEATURES, Options, PREFIX, Plan, View};

use super::{Lineup, Plugin, TaskFlags, TaskServeFlags};
use crate::file::{PolicyFile, read_text};
use crate::game::GameKind;
pub use flags::KitchenFlags;
pub(super) use flags::{LayoutFlags, SeatFlags};
use menu::CookingMenu;
pub use partner::Partner;

pub(super) struct Overcooked;

impl Plugin for Overcooked {
    fn apply_flags(&self, flags: &TaskFlags, setup: &mut Setup) {
        let options = &mut setup.tasks.overcooked;
        options.rules = flags.overcooked.rules.or(options.rules);
        options.encoding = flags.overcooked.encoding.or(options.encoding);
    }

    /// With only their likeliest actions, two cooks block each other for good.
    fn samples_actions(&self, id: &str) -> bool {
        id.starts_with(PREFIX)
    }

    fn read_files(&self, id: &str, setup: &mut Setup) -> Result<()> {
        let layout = &mut setup.tasks.overcooked.layout;
        if let Some(name) = id.strip_prefix(PREFIX)
            && layout.is_none()
            && Plan::classic(name).is_none()
            && (name.contains(['.', '/']) || Path::new(name).is_file())
        {
            *layout = Some(read_layout(name.as_ref())?);
        }
        Ok(())
    }

    fn carry_over(&self, stored: &mut Setup, id: &str) {
        let options = &mut stored.tasks.overcooked;
        options.layout = None;
        if !id.starts_with(PREFIX) {
            *options = Options::default();
        }
    }

    fn check_fits(&self, trained: &Setup, task: &Task) -> Result<()> {
        match (&trained.tasks.overcooked.layout, &task.setup().tasks.overcooked.layout) {
            (Some(own), Some(given)) => Ok(own.check_is(given)?),
            _ => Ok(()),
        }
    }

    /// Unless the user has chosen the encoding, the size of the network's input does.
    fn prepare_import(&self, id: &str, inputs: usize, setup: &mut Setup) -> Result<()> {
        if id.starts_with(PREFIX) {
            setup.ignores_action_start = false;
            let view = if inputs == FEATURES { View::Features } else { View::Grid };
            setup.tasks.overcooked.encoding.get_or_insert(view);
        }
        Ok(())
    }

    fn prepare_evaluation(&self, task: &mut Task, lineup: &Lineup) -> Result<()> {
        let seat = lineup.flags.overcooked.seat.map(usize::from);
        let Some(partner) = lineup.partner else {
            ensure!(seat.is_none(), "--seat is for Overcooked, beside a --partner");
            return Ok(());
        };
        ensure!(seat.is_none_or(|seat| seat < 2), "--seat must be 0 or 1");
        Partner::take_seat(partner, task, seat).map(drop)
    }

    fn check_stored_partner(&self, policy: &PolicyFile, partner: &PolicyFile) -> Result<()> {
        let own = Partner::trained(policy.clone()).context("only a cook can have a partner")?;
        let (plan, rules) = own.kitchen().expect("it is trained");
        let fits = Partner::trained(partner.clone()).and_then(|partner| partner.check_fits(plan, rules));
        fits.context("the partner does not fit the agent")
    }

    /// The config's `env` names the layout.
    fn setup_to_config(&self, setup: &mut toml::Table) {
        setup.remove("layout");
    }

    fn game_kind(&self, flags: &TaskServeFlags) -> Result<Option<Box<dyn GameKind>>> {
        let layouts = flags.overcooked.layout.iter().map(|path| read_layout(path)).collect::<Result<_>>()?;
        Ok(Some(Box::new(CookingMenu { layouts })))
    }
}

/// Reads a layout, and names it after its file.
fn read_layout(path: &Path) -> Result<Plan> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let read = || anyhow::Ok(Plan::parse(&name, &read_text(path)?)?);
    read().with_context(|| format!("cannot use the layout {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tasks::{TaskEvalFlags, set_flag};

    #[test]
    fn flags_are_set_by_name_in_any_case_and_a_bad_value_changes_nothing() {
        let mut flags = TaskFlags::default();
        assert!(set_flag(&mut flags, "encoding", "GRID").unwrap());
        assert!(set_flag(&mut flags, "encoding", "video").unwrap_err().to_string().contains("`encoding`"));
        assert!(!set_flag(&mut flags, "seat", "1").unwrap());
        assert_eq!(flags.overcooked.encoding, Some(View::Grid));

        let mut flags = TaskEvalFlags::default();
        assert!(set_flag(&mut flags, "seat", "1").unwrap());
        assert_eq!(flags.overcooked.seat, Some(1));
    }
}
