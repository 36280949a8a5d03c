//! The benchmark suite's tasks, described so that planning need not install or open any.

/// The algorithms that the suite compares.
pub(super) const ALGORITHMS: [&str; 4] = ["ppo", "a2c", "dqn", "vpg"];
/// The memory that is assumed for a job whose task is not in the suite.
pub(super) const DEFAULT_MEBIBYTES: u64 = 1024;

pub(super) struct Group {
    pub tasks: &'static [&'static str],
    pub actions: Actions,
    pub has_images: bool,
    /// The algorithms that the suite has settings for.
    pub algorithms: &'static [&'static str],
    /// A generous estimate of a job's RAM, including its worker processes.
    pub mebibytes: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Actions {
    Discrete,
    MultiDiscrete,
    Continuous,
}

const BASIC: Group = Group {
    tasks: &["CartPole-v1", "MountainCar-v0", "Acrobot-v1", "LunarLander-v2"],
    actions: Actions::Discrete,
    has_images: false,
    algorithms: &ALGORITHMS,
    mebibytes: 512,
};
const CONTINUOUS: Group = Group {
    tasks: &[
        "MountainCarContinuous-v0",
        "BipedalWalker-v3",
        "HalfCheetahBulletEnv-v0",
        "AntBulletEnv-v0",
        "HopperBulletEnv-v0",
        "Walker2DBulletEnv-v0",
    ],
    actions: Actions::Continuous,
    has_images: false,
    algorithms: &["ppo", "a2c", "vpg"],
    mebibytes: 1536,
};
const CAR_RACING: Group = Group { tasks: &["CarRacing-v0"], has_images: true, mebibytes: 3072, ..CONTINUOUS };
const ATARI: Group = Group {
    tasks: &[
        "PongNoFrameskip-v4",
        "BreakoutNoFrameskip-v4",
        "SpaceInvadersNoFrameskip-v4",
        "QbertNoFrameskip-v4",
    ],
    actions: Actions::Discrete,
    has_images: true,
    algorithms: &["ppo", "a2c", "dqn"],
    mebibytes: 3072,
};
pub(super) const PROCGEN: Group = Group {
    tasks: &[
        "procgen-coinrun-easy",
        "procgen-starpilot-easy",
        "procgen-bossfight-easy",
        "procgen-bigfish-easy",
    ],
    actions: Actions::Discrete,
    has_images: true,
    algorithms: &["ppo"],
    mebibytes: 8192,
};
pub(super) const MICRORTS: Group = Group {
    tasks: &["MicrortsMining-v1", "MicrortsAttackShapedReward-v1", "MicrortsRandomEnemyShapedReward3-v1"],
    actions: Actions::MultiDiscrete,
    has_images: true,
    algorithms: &["ppo"],
    mebibytes: 2048,
};
pub(super) const UNMASKED_MICRORTS: Group = Group {
    tasks: &[
        "MicrortsMining-v1-NoMask",
        "MicrortsAttackShapedReward-v1-NoMask",
        "MicrortsRandomEnemyShapedReward3-v1-NoMask",
    ],
    ..MICRORTS
};
pub(super) const MICRORTS_AI: Group = Group {
    tasks: &["MicrortsDefeatCoacAIShaped-v3", "MicrortsDefeatCoacAIShaped-v3-diverseBots"],
    mebibytes: 8192,
    ..MICRORTS
};

const DEFAULT_GROUPS: [&Group; 4] = [&BASIC, &CONTINUOUS, &CAR_RACING, &ATARI];
const FLAGGED_GROUPS: [&Group; 4] = [&PROCGEN, &MICRORTS, &UNMASKED_MICRORTS, &MICRORTS_AI];

/// Returns the tasks that a sweep runs unless it is told otherwise.
pub(super) fn default_tasks() -> impl Iterator<Item = &'static str> {
    DEFAULT_GROUPS.into_iter().flat_map(|group| group.tasks).copied()
}

pub(super) fn group_of(task: &str) -> Option<&'static Group> {
    DEFAULT_GROUPS.into_iter().chain(FLAGGED_GROUPS).find(|group| group.tasks.contains(&task))
}
