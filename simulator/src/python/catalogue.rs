//! The benchmark tasks: Python environments that have an id of their own, and packages that we install.

use std::sync::LazyLock;

macro_rules! source {
    ($name:literal) => {
        Some(include_str!(concat!("../../python/policy_tasks/", $name, ".py")))
    };
}

/// Tasks that share a virtual environment.
pub(super) struct Suite {
    pub folder: &'static str,
    /// pip installs these requirements, one on each line.
    pub packages: &'static str,
    /// This is the source of the module that defines the tasks' classes, unless Gymnasium knows them.
    pub source: Option<&'static str>,
}

pub(super) const GYMNASIUM: Suite =
    Suite { folder: "gymnasium", packages: "gymnasium[box2d]==1.4.0", source: None };
pub(super) const MUJOCO: Suite =
    Suite { folder: "mujoco", packages: "gymnasium==1.4.0\nmujoco==4.2.0\nimageio\npackaging", source: None };
const PYBULLET: Suite = Suite {
    folder: "pybullet",
    packages: "gymnasium==1.4.0\npybullet==3.2.7\npybullet-envs-gymnasium==0.6.0",
    source: source!("bullet"),
};
const ATARI: Suite = Suite {
    folder: "atari",
    packages: "gymnasium==1.4.0\nale-py==0.12.1\nopencv-python-headless==5.1.0.95",
    source: source!("atari"),
};
const ENVPOOL: Suite = Suite {
    folder: "envpool",
    packages: "gymnasium==1.4.0\nenvpool==1.2.5\nopencv-python-headless==5.1.0.95",
    source: source!("pooled"),
};
// The later engine no longer plays the earlier tasks by their rules.
const MICRORTS_ORDERS: Suite = Suite {
    folder: "microrts-0.2",
    packages: "gymnasium==1.4.0\ngym-microrts==0.2.0\njpype1==1.8.1",
    source: source!("microrts"),
};
const MICRORTS_GRID: Suite = Suite {
    folder: "microrts-0.3",
    packages: "gymnasium==1.4.0\ngym-microrts==0.3.2\njpype1==1.8.1",
    source: source!("microrts"),
};

/// How to make one task.
pub(super) struct Recipe {
    pub id: String,
    pub suite: &'static Suite,
    /// The name is written as it would be after `gym:`.
    pub name: String,
    /// The keyword arguments are written as `KEY=VALUE`.
    pub arguments: Vec<String>,
    /// The policy stacks this many frames.
    pub frames: usize,
    /// If this version cannot be installed, the one with this id runs in its place.
    pub successor: Option<String>,
}

impl Recipe {
    pub(super) fn new(id: &str, suite: &'static Suite, name: &str, arguments: &[String]) -> Self {
        let id = id.into();
        let name = name.into();
        let arguments = arguments.into();
        Self { id, suite, name, arguments, frames: 1, successor: None }
    }
}

static RECIPES: LazyLock<Vec<Recipe>> = LazyLock::new(|| {
    let walker = Recipe::new("BipedalWalker-v3", &GYMNASIUM, "BipedalWalker-v3", &[]);
    [walker].into_iter().chain(pybullet()).chain(mujoco()).chain(pixels()).chain(microrts()).collect()
});

fn pybullet() -> [Recipe; 4] {
    ["HalfCheetah", "Ant", "Hopper", "Walker2D"].map(|robot| {
        let id = format!("{robot}BulletEnv-v0");
        Recipe::new(&id, &PYBULLET, "Robot", &[format!("task={id}")])
    })
}

fn mujoco() -> impl Iterator<Item = Recipe> {
    let robots = [
        "HalfCheetah",
        "Hopper",
        "Humanoid",
        "InvertedDoublePendulum",
        "InvertedPendulum",
        "Reacher",
        "Swimmer",
        "Walker2d",
    ];
    robots.into_iter().flat_map(|robot| {
        let latest = format!("{robot}-v5");
        [1, 2, 5].map(|version| Recipe {
            successor: (version < 5).then(|| latest.clone()),
            ..Recipe::new(&format!("{robot}-v{version}"), &MUJOCO, &latest, &[])
        })
    })
}

fn pixels() -> impl Iterator<Item = Recipe> {
    let cars = [0, 3].map(|version| Recipe {
        frames: 4,
        successor: (version < 3).then(|| "CarRacing-v3".into()),
        ..Recipe::new(&format!("CarRacing-v{version}"), &ENVPOOL, "CarRacing", &[])
    });
    let games =
        [("Pong", "pong"), ("Breakout", "breakout"), ("SpaceInvaders", "space_invaders"), ("Qbert", "qbert")];
    let atari = games.map(|(game, rom)| Recipe {
        frames: 4,
        ..Recipe::new(&format!("{game}NoFrameskip-v4"), &ATARI, "Atari", &[format!("game={rom}")])
    });
    let procgen = ["coinrun", "starpilot", "bossfight", "bigfish"].map(|game| {
        Recipe::new(&format!("procgen-{game}-easy"), &ENVPOOL, "Procgen", &[format!("game={game}")])
    });
    cars.into_iter().chain(atari).chain(procgen)
}

fn microrts() -> impl Iterator<Item = Recipe> {
    // The weights are of winning, gathering, workers, buildings, attacks, combat units and approach.
    let tasks = [
        ("Mining", "passive", 200, [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
        ("AttackShapedReward", "passive", 400, [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0]),
        ("RandomEnemyShapedReward3", "random", 600, [5.0, 1.0, 1.0, 0.2, 1.0, 7.0, 0.2]),
    ];
    let orders = tasks.into_iter().flat_map(|(task, opponent, steps, weights)| {
        let arguments = [
            format!("opponent={opponent}"),
            format!("max_episode_steps={steps}"),
            format!("weights={weights:?}"),
        ];
        [("", "MaskedOrder"), ("-NoMask", "OneOrder")].map(|(suffix, class)| {
            Recipe::new(&format!("Microrts{task}-v1{suffix}"), &MICRORTS_ORDERS, class, &arguments)
        })
    });
    let diverse = [&["coac"; 9][..], &["randomBiased", "lightRush", "workerRush"]].concat();
    let grids = [("", vec!["coac"]), ("-diverseBots", diverse)].map(|(suffix, opponents)| {
        let arguments = [format!("opponents={opponents:?}"), "max_episode_steps=2000".into()];
        Recipe::new(&format!("MicrortsDefeatCoacAIShaped-v3{suffix}"), &MICRORTS_GRID, "Grid", &arguments)
    });
    orders.chain(grids)
}

pub(super) fn find(id: &str) -> Option<&'static Recipe> {
    RECIPES.iter().find(|recipe| recipe.id == id)
}

/// Returns each benchmark task's id, with that of any successor that runs in its place.
pub fn benchmark_tasks() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    RECIPES.iter().map(|recipe| (recipe.id.as_str(), recipe.successor.as_deref()))
}
