/* Asks a Raspberry Pi's firmware, through its VCHIQ device, whether it throttles the board. 0 without an answer. */
#pragma once

long firmware_throttled_word(const char *device);
