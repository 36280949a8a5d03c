// Trains with RLtools, and prints the seconds and the score as JSON.

#pragma once

#include <rl_tools/rl/algorithms/ppo/loop/core/config.h>
#include <rl_tools/rl/algorithms/ppo/loop/core/operations_generic.h>
#include <rl_tools/rl/algorithms/sac/loop/core/config.h>
#include <rl_tools/rl/algorithms/sac/loop/core/operations_generic.h>
#include <rl_tools/rl/utils/evaluation/operations_generic.h>

#include <chrono>
#include <cstdio>
#include <memory>
#include <string>

namespace rlt = rl_tools;
namespace ppo = rlt::rl::algorithms::ppo;
namespace sac = rlt::rl::algorithms::sac;

using Device = rlt::devices::DEVICE_FACTORY<>;
using Rng = Device::SPEC::RANDOM::ENGINE<>;
using Index = Device::index_t;
using Floats = rlt::numeric_types::Policy<float>;

constexpr Index SCORED_EPISODES = 1000;

template <typename Config, Index EPISODE_STEPS>
void measure(Index seed) {
    Device device;
    auto state = std::make_unique<typename Config::template State<Config>>();
    rlt::malloc(device, *state);
    rlt::init(device, *state, seed);
    const auto start = std::chrono::steady_clock::now();
    while (!rlt::step(device, *state)) {
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

    using Environment = typename Config::ENVIRONMENT;
    namespace evaluation = rlt::rl::utils::evaluation;
    evaluation::Result<evaluation::Specification<Floats, Index, Environment, SCORED_EPISODES, EPISODE_STEPS>> result;
    Environment env;
    rlt::init(device, env);
    rlt::rl::environments::DummyUI ui;
    rlt::evaluate(device, env, ui, rlt::get_actor(*state), result, state->rng, rlt::Mode<rlt::mode::Evaluation<>>{});
    std::printf(
        "{\"seconds\": %f, \"mean_return\": %f, \"terminated_share\": %f}\n",
        seconds.count(), result.returns_mean, result.share_terminated
    );
}
