#include <stdio.h>

#include <moegen/c_api.h>

int main(void) { return puts(moegen_version()) < 0; }
