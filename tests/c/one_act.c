/* Has the library `net` act once on floats, so that the call's instructions can be counted. It has eight inputs. */
#include "board.h"
#include "net.h"

static net_state_t state;
static const float observation[NET_INPUTS] = {0.1f, 0.6f, -0.2f, -0.5f, 0.1f, -0.3f, 0.7f, 0.9f};
static float action[NET_OUTPUTS];
static volatile int status;

int main(void) {
  status = net_act(&state, observation, action);
  return status;
}
