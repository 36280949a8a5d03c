# Builds robot.elf, for QEMU's Cortex-M4, from the source of the policy that RUN holds. docs/start/tutorial.md has the commands.
RUN ?= runs/balancer
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
TOOLKIT ?= $(HERE)../../target/release
BOARD := $(HERE)../../firmware/c/example
LIBRARY := $(RUN)/robot
LINK := $(LIBRARY)/examples/Link

CFLAGS := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror
LDFLAGS := --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections,-z,noexecstack -T $(BOARD)/mps2.ld

$(RUN)/robot.elf: $(HERE)main.c $(BOARD)/startup.c $(LIBRARY)/src/robot.c
	arm-none-eabi-gcc $(CFLAGS) -I $(LIBRARY)/src -I $(LINK) $^ $(LINK)/robot_link.c $(LDFLAGS) -o $@

$(LIBRARY)/src/robot.c: $(RUN)/model.policy
	$(TOOLKIT)/policy export $< --source --name robot -o $(LIBRARY)
