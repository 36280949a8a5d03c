// Times RLtools' SAC on the hover task of its zoo, and prints the seconds and the score as JSON.
//
// Usage: rltools-flight SEED
//
// The PyPI package has the simulator and the training loop, but not the zoo. The settings below are those of
// `l2f/sac_tiny.h` in RLtools 2.2.0, and trainer/presets/rltools.toml has the same.

#include "rltools.h"

#include <rl_tools/rl/environments/l2f/operations_generic.h>

#include "rltools_race.h"

namespace l2f = rlt::rl::environments::l2f;
namespace seen = l2f::observation;

constexpr Index EPISODE_STEPS = 500;

using Vehicle = l2f::ParametersBaseSpecification<float, Index, 4, l2f::parameters::reward_functions::Squared<float>>;
using Task = l2f::ParametersDisturbances<l2f::ParametersSpecification<float, Index, l2f::ParametersBase<Vehicle>>>;

// What is not set here is zero: the noise, the disturbances and the other terms of the cost.
constexpr Task hover() {
    Task task{};
    task.dynamics = l2f::parameters::dynamics::crazyflie<float, Index>;
    task.dynamics.mass = 0.025;
    for (Index rotor = 0; rotor < 4; rotor++) {
        task.dynamics.rotor_time_constants_rising[rotor] = 0.072;
        task.dynamics.rotor_time_constants_falling[rotor] = 0.072;
        for (Index power = 0; power < 3; power++) {
            task.dynamics.rotor_thrust_coefficients[rotor][power] = power == 2 ? 0.1302 : 0;
        }
    }
    task.integration.dt = 0.02;
    task.mdp.init = l2f::parameters::init::init_20_deg<Vehicle>;
    task.mdp.init.guidance = 0;
    auto& reward = task.mdp.reward;
    reward.constant = 1.1;
    reward.scale = 0.1;
    reward.position = 10;
    reward.orientation = 2.5;
    reward.linear_velocity = 1;
    reward.action = 2;
    auto& crash = task.mdp.termination;
    crash.enabled = true;
    crash.position_threshold = 1;
    crash.linear_velocity_threshold = 10;
    crash.angular_velocity_threshold = 35;
    return task;
}

// The position, the rotation, the velocity and the angular velocity, and then `Rest`.
template <typename Rest>
struct Motion {
    using Rate = seen::AngularVelocity<seen::AngularVelocitySpecification<float, Index, Rest>>;
    using Velocity = seen::LinearVelocity<seen::LinearVelocitySpecification<float, Index, Rate>>;
    using Rotation = seen::OrientationRotationMatrix<seen::OrientationRotationMatrixSpecification<float, Index, Velocity>>;
    using All = seen::Position<seen::PositionSpecification<float, Index, Rotation>>;
};

// The same without the draws of noise, as a critic reads it.
template <typename Rest>
struct ExactMotion {
    using Rate = seen::AngularVelocity<seen::AngularVelocitySpecificationPrivileged<float, Index, Rest>>;
    using Velocity = seen::LinearVelocity<seen::LinearVelocitySpecificationPrivileged<float, Index, Rate>>;
    using Rotation =
        seen::OrientationRotationMatrix<seen::OrientationRotationMatrixSpecificationPrivileged<float, Index, Velocity>>;
    using All = seen::Position<seen::PositionSpecificationPrivileged<float, Index, Rotation>>;
};

struct Hover {
    using Body = l2f::StateBase<l2f::StateSpecification<float, Index>>;
    using Disturbed = l2f::StateRandomForce<l2f::StateSpecification<float, Index, Body>>;
    using Rotors = seen::RotorSpeeds<seen::RotorSpeedsSpecification<float, Index>>;

    static constexpr Index N_SUBSTEPS = 1;
    static constexpr Index ACTION_HISTORY_LENGTH = 2;
    static constexpr Index EPISODE_STEP_LIMIT = EPISODE_STEPS;
    using STATE_TYPE = l2f::StateRotorsHistory<l2f::StateRotorsHistorySpecification<float, Index, 2, false, Disturbed>>;
    using OBSERVATION_TYPE = Motion<seen::ActionHistory<seen::ActionHistorySpecification<float, Index, 2>>>::All;
    using OBSERVATION_TYPE_PRIVILEGED = ExactMotion<seen::RandomForce<seen::RandomForceSpecification<float, Index, Rotors>>>::All;
    static constexpr bool PRIVILEGED_OBSERVATION_NOISE = false;
    using PARAMETERS = Task;
    static constexpr Task PARAMETER_VALUES = hover();
    static constexpr float STATE_LIMIT_POSITION = 1e5;
    static constexpr float STATE_LIMIT_VELOCITY = 1e5;
    static constexpr float STATE_LIMIT_ANGULAR_VELOCITY = 1e5;
};

using Quadrotor = rlt::rl::environments::Multirotor<l2f::Specification<float, Index, Hover>>;
static_assert(Quadrotor::Observation::DIM == 26 && Quadrotor::ObservationPrivileged::DIM == 28);

struct Workload : sac::loop::core::DefaultParameters<Floats, Index, Quadrotor> {
    struct SAC_PARAMETERS : sac::DefaultParameters<Floats, Index, Quadrotor::ACTION_DIM> {
        static constexpr float GAMMA = 0.98;
        static constexpr Index CRITIC_TRAINING_INTERVAL = 2;
        static constexpr Index CRITIC_TARGET_UPDATE_INTERVAL = 2;
        static constexpr Index ACTOR_TRAINING_INTERVAL = 4;
    };
    struct CRITIC_OPTIMIZER_PARAMETERS : rlt::nn::optimizers::adam::DEFAULT_PARAMETERS_TENSORFLOW<Floats> {
        static constexpr float ALPHA = 2e-3;
    };
    static constexpr Index N_ENVIRONMENTS = 8;
    static constexpr Index STEP_LIMIT = 35000;
    static constexpr Index REPLAY_BUFFER_CAP = 10000;
    static constexpr Index N_WARMUP_STEPS = 200;
    static constexpr Index N_WARMUP_STEPS_CRITIC = N_WARMUP_STEPS;
    static constexpr Index N_WARMUP_STEPS_ACTOR = N_WARMUP_STEPS;
    static constexpr Index ACTOR_NUM_LAYERS = 5;
    static constexpr Index CRITIC_NUM_LAYERS = ACTOR_NUM_LAYERS;
    static constexpr Index ACTOR_HIDDEN_DIM = 16;
    static constexpr Index CRITIC_HIDDEN_DIM = ACTOR_HIDDEN_DIM;
    static constexpr auto ACTOR_ACTIVATION_FUNCTION = rlt::nn::activation_functions::FAST_TANH;
    static constexpr auto CRITIC_ACTIVATION_FUNCTION = ACTOR_ACTIVATION_FUNCTION;
    static constexpr bool COLLECT_EPISODE_STATS = false;
};

int main(int count, char** arguments) {
    if (count != 2) {
        std::fprintf(stderr, "usage: rltools-flight SEED\n");
        return 2;
    }
    measure<sac::loop::core::Config<Floats, Index, Rng, Quadrotor, Workload>, EPISODE_STEPS>(std::stoul(arguments[1]));
}
