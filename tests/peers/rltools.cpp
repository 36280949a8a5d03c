// Times RLtools on one of its Pendulum workloads, and prints the seconds and the return as JSON.
//
// Usage: rltools ppo|sac SEED

#include "rltools.h"

#include <rl_tools/rl/environments/pendulum/operations_cpu.h>

#include "rltools_race.h"

using Pendulum = rlt::rl::environments::Pendulum<rlt::rl::environments::pendulum::Specification<float, Index>>;

constexpr Index EPISODE_STEPS = 200;

// What is not stated here is RLtools' default, and is the same in trainer/presets/rltools.toml.
struct PpoWorkload : ppo::loop::core::DefaultParameters<Floats, Index, Pendulum> {
    static constexpr Index N_ENVIRONMENTS = 4;
    static constexpr Index ON_POLICY_RUNNER_STEPS_PER_ENV = 1024;
    // Rounded down to whole rollouts, which favours RLtools a little.
    static constexpr Index STEP_LIMIT = 300000 / (N_ENVIRONMENTS * ON_POLICY_RUNNER_STEPS_PER_ENV);
    static constexpr Index BATCH_SIZE = 256;
    static constexpr Index EPISODE_STEP_LIMIT = EPISODE_STEPS;
    static constexpr bool NORMALIZE_OBSERVATIONS = true;
    struct PPO_PARAMETERS : ppo::DefaultParameters<Floats, Index, BATCH_SIZE> {
        static constexpr Index N_EPOCHS = 2;
        static constexpr float GAMMA = 0.9;
        static constexpr float ACTION_ENTROPY_COEFFICIENT = 0;
        static constexpr float INITIAL_ACTION_STD = 2;
    };
};

struct SacWorkload : sac::loop::core::DefaultParameters<Floats, Index, Pendulum> {
    struct SAC_PARAMETERS : sac::DefaultParameters<Floats, Index, Pendulum::ACTION_DIM> {
        static constexpr Index ACTOR_BATCH_SIZE = 100;
        static constexpr Index CRITIC_BATCH_SIZE = 100;
    };
};

int main(int count, char** arguments) {
    const std::string algorithm = count == 3 ? arguments[1] : "";
    if (algorithm == "ppo") {
        measure<ppo::loop::core::Config<Floats, Index, Rng, Pendulum, PpoWorkload>, EPISODE_STEPS>(std::stoul(arguments[2]));
    } else if (algorithm == "sac") {
        measure<sac::loop::core::Config<Floats, Index, Rng, Pendulum, SacWorkload>, EPISODE_STEPS>(std::stoul(arguments[2]));
    } else {
        std::fprintf(stderr, "usage: rltools ppo|sac SEED\n");
        return 2;
    }
}
