# Builds robot.elf, for QEMU's Cortex-M4, beside the policy that RUN holds. docs/tutorial.md has the commands.
RUN ?= runs/balancer
HERE := $(dir $(lastword $(MAKEFILE_LIST)))
TOOLKIT ?= $(HERE)../../target/release
BOARD := $(HERE)../../firmware/c/example

CFLAGS := -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror
LDFLAGS := --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections,-z,noexecstack -T $(BOARD)/mps2.ld
LIBRARY := $(TOOLKIT)/firmware/c/thumbv7em-none-eabihf/libpolicy.a

$(RUN)/robot.elf: $(HERE)main.c $(HERE)rig.c $(BOARD)/startup.c $(LIBRARY) $(RUN)/robot.h
	arm-none-eabi-gcc $(CFLAGS) -I $(RUN) -I $(TOOLKIT)/firmware/c $(filter-out %.h,$^) $(LDFLAGS) -o $@

$(RUN)/robot.h: $(RUN)/model.policy
	$(TOOLKIT)/policy export $< --c --name robot -o $@
