# A Cortex-M4 program for QEMU's mps2-an386. docs/chip/c.md has the commands.
cmake_minimum_required(VERSION 3.20)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(example C)

get_filename_component(repository "${CMAKE_CURRENT_SOURCE_DIR}/../../.." ABSOLUTE)
set(TOOLKIT "${repository}/target/release" CACHE PATH "Holds policy and firmware/c")
set(POLICY_FILE "${repository}/models/LunarLander-v2.policy" CACHE FILEPATH "The policy to build in")
set(UPDATE_FILE "${POLICY_FILE}" CACHE FILEPATH "The policy to update to")
set(FLOAT_ABI hard CACHE STRING "hard or soft")

set(cpu -mcpu=cortex-m4 -mthumb -mfloat-abi=${FLOAT_ABI})
if(FLOAT_ABI STREQUAL hard)
  set(rust_target thumbv7em-none-eabihf)
else()
  set(rust_target thumbv7em-none-eabi)
endif()

add_library(policy STATIC IMPORTED)
set_target_properties(policy PROPERTIES
  IMPORTED_LOCATION "${TOOLKIT}/firmware/c/${rust_target}/libpolicy.a"
  INTERFACE_INCLUDE_DIRECTORIES "${TOOLKIT}/firmware/c")

function(export_policy name file)
  add_custom_command(OUTPUT ${name}.h DEPENDS "${file}" VERBATIM
    COMMAND "${TOOLKIT}/policy" export "${file}" --c --name ${name} -o ${name}.h)
endfunction()
export_policy(lander "${POLICY_FILE}")
export_policy(newer "${UPDATE_FILE}")

add_executable(example.elf main.c startup.c lander.h newer.h)
target_include_directories(example.elf PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(example.elf PRIVATE ${cpu} -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(example.elf PRIVATE policy)
target_link_options(example.elf PRIVATE ${cpu} --specs=nano.specs --specs=rdimon.specs
  -Wl,--gc-sections -Wl,-z,noexecstack -T "${CMAKE_CURRENT_SOURCE_DIR}/mps2.ld")
