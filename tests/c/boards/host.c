#include <stdio.h>

#include "board.h"

void board_put(char letter) { putchar(letter); }
