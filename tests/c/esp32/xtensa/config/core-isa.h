/* Espressif's toolchains describe a core in a header of this name. The ESP32 and QEMU's de212 both have these options. */
#define XCHAL_HAVE_MAC16 1
#define XCHAL_HAVE_LOOPS 1
