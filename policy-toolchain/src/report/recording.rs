//! Records one episode of the quantized policy, within limits that keep a report quick and small.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use simulator::internal::{EnvFactory, Legend, Scene};

use crate::agent::HostAgent;
use crate::episode::{Purpose, play_within};
use crate::file::PolicyFile;
use crate::observer::Observer;
use crate::watch::{Gif, Watched};

const MAX_STEPS: u64 = 1000;
const MAX_FRAMES: u64 = 150;
const MAX_BYTES: usize = 2 << 20;
/// An environment that is slow to draw gets a shorter recording.
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_FRAME_TIME: Duration = Duration::from_millis(120);

#[derive(Serialize)]
pub(super) struct Recording {
    /// The file is in base 64, to be a part of the page.
    gif: String,
    steps: u64,
    /// The episode's return is known only if the recording reaches its end.
    total_reward: Option<f64>,
    legend: Legend,
    /// This is the first scene's.
    caption: String,
    outcome: &'static str,
}

/// Plays the first of the episodes that a policy is scored on. An error says why there is no recording.
pub(super) fn record(file: &PolicyFile, envs: &EnvFactory, observer: &dyn Observer) -> Result<Recording> {
    if let Some(reason) = envs.why_not_watched() {
        bail!("{reason}");
    }
    let seed = Purpose::Report.seed(0);
    let mut agent = HostAgent::set_up(file.model(), &file.setup()?);
    // The episode's length decides how many of its steps a frame stands for.
    let unwatched = play_within(envs.make()?.as_mut(), &mut agent, seed, MAX_STEPS)?;
    let stride = unwatched.map_or(MAX_STEPS, |episode| episode.length).div_ceil(MAX_FRAMES);

    let env = envs.make_watched(stride)?;
    let period = env.spec().period * stride as u32;
    let start = Instant::now();
    let mut gif = Gif::default();
    let mut caption = None;
    let mut scenes = 0;
    let mut is_cut = false;
    let show = |scene: &Scene| {
        caption.get_or_insert_with(|| scene.caption.clone());
        if u64::is_multiple_of(scenes, stride) {
            gif.add(scene, scene.time(period, MAX_FRAME_TIME));
        }
        scenes += 1;
        is_cut = start.elapsed() > MAX_TIME || gif.bytes() > MAX_BYTES || observer.should_stop();
        ensure!(!is_cut, "the recording is long enough");
        Ok(())
    };
    let mut watched = Watched { env, show };
    let played = play_within(&mut watched, &mut agent, seed, MAX_STEPS);
    let last = watched.env.scene();
    let episode = if is_cut { None } else { played? };
    let last = last.context("the environment has no picture to show")?;
    gif.add(&last, MAX_FRAME_TIME);
    Ok(Recording {
        gif: BASE64_STANDARD.encode(gif.into_bytes()?),
        steps: scenes - 1,
        total_reward: episode.as_ref().map(|episode| episode.total_reward),
        outcome: episode.map_or("", |episode| last.legend.outcome(episode.terminated)),
        legend: last.legend,
        caption: caption.unwrap_or_default(),
    })
}
